"""Users and roles. An administrator manages colleagues, but cannot become one of them, or a superuser."""

from typing import Any, TypeVar

import msgspec
from django.contrib import admin, messages
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from payouts import roles
from payouts.approvals import proposals
from payouts.approvals.admin import ProposingAdmin
from payouts.audit import log as audit
from payouts.models import Proposal, RoleDescription
from payouts.policy.facts import NotAllowedError
from payouts.ui.access import reporting, user_of
from payouts.ui.stale_forms import GuardedAdmin
from payouts.user_admin import access, links, summaries
from payouts.user_admin.administrators import changing_access, lock_access
from payouts.user_admin.forms import RoleForm, UserForm, UserWithPermissionsForm

M = TypeVar("M", bound=Model)

_PERSON = ["username", "first_name", "last_name", "email"]
_NEW_LINK = "new_link"  # in the request's META, between Django's saving and its answering


class AccessAdmin(ProposingAdmin[M], GuardedAdmin[M]):
    """Changes are made one at a time. One that is refused is undone whole, and the page says why."""

    actions = None

    def changeform_view(self, request: HttpRequest, *more: Any, **options: Any) -> HttpResponse:
        return self._or_refusal(super().changeform_view, request, *more, **options)

    def delete_view(self, request: HttpRequest, *more: Any, **options: Any) -> HttpResponse:
        return self._or_refusal(super().delete_view, request, *more, **options)

    def delete_model(self, request: HttpRequest, obj: M) -> None:
        with changing_access(user_of(request)):
            obj.delete()

    def _or_refusal(self, view: Any, request: HttpRequest, *more: Any, **options: Any) -> HttpResponse:
        try:
            with transaction.atomic():
                if request.method == "POST":
                    lock_access()
                response: HttpResponse = view(request, *more, **options)
        except NotAllowedError as error:
            messages.error(request, str(error))
            return redirect(request.path)
        return response


class UserAdmin(AccessAdmin[User]):
    form = UserForm
    change_form_template = "user_admin/user.html"
    delete_confirmation_template = "user_admin/delete_user.html"
    list_display = ["user", "person", "role_names", "status", "last_sign_in"]
    ordering = ["-is_active", "username"]
    search_fields = [*_PERSON, "groups__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return summaries.with_access(super().get_queryset(request))

    def get_urls(self) -> list[URLPattern]:
        buttons = {"link": self.new_link, "deactivate": self.deactivate}
        return [
            *(
                path(f"<int:user_id>/{name}/", self.admin_site.admin_view(require_POST(view)), name=f"auth_user_{name}")
                for name, view in buttons.items()
            ),
            *super().get_urls(),
        ]

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_change_permission(request, obj) and may_manage(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_delete_permission(request, obj) and may_manage(request, obj) and obj != request.user

    def get_form(self, request: HttpRequest, obj: User | None = None, change: bool = False, **options: Any) -> Any:
        form = UserWithPermissionsForm if _may_edit_own_permissions(request, obj) else UserForm
        return super().get_form(request, obj, change, **options | {"form": form})

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        """Without Django's links that add a role in a popup."""
        return db_field.formfield(**options)

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj is None:
            return [(None, {"fields": _PERSON}), (None, {"fields": ["groups"]})]
        is_superuser = user_of(request).is_superuser
        may_edit_roles = self.has_change_permission(request, obj) and (is_superuser or obj != request.user)
        fields = ["is_active", "groups" if may_edit_roles and not hasattr(obj, "identity") else "role_names"]
        fields += ["is_superuser"] * is_superuser + ["user_permissions"] * _may_edit_own_permissions(request, obj)
        return [(None, {"fields": _PERSON}), ("Access", {"fields": fields})]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        # The log knows people by name.
        return ["role_names"] if obj is None or user_of(request).is_superuser else ["role_names", "username"]

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *more: Any, **options: Any) -> Any:
        if user := options.get("obj"):
            context = context | {
                "summary": summaries.AccessSummary(user),
                "may_renew": self._may_renew(request, user),
                "proposals": proposals.waiting().filter(subject=user.username, kind__in=summaries.ABOUT_A_USER),
            }
        return super().render_change_form(request, context, *more, **options)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if change:
            obj.save(update_fields=_PERSON)
        else:
            obj.set_unusable_password()
            obj.save()
            request.META[_NEW_LINK] = links.issue(obj, actor=user_of(request))
        given = {
            name: frozenset(each.pk for each in value) if isinstance(value, QuerySet) else value
            for name, value in form.cleaned_data.items()
            if name in access.Access.__struct_fields__
        }
        self.note_proposal(request, _change_access(request, obj, **given))

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """`save_model` has seen to the roles and permissions."""

    def response_add(self, request: HttpRequest, obj: User, post_url_continue: str | None = None) -> HttpResponse:
        return self._show_link(request, obj, request.META.pop(_NEW_LINK), self.waiting_proposal(request))

    def new_link(self, request: HttpRequest, user_id: int) -> HttpResponse:
        lock_access()
        user = get_object_or_404(User.objects.select_for_update(no_key=True), pk=user_id)
        if not self._may_renew(request, user):
            raise PermissionDenied
        return self._show_link(request, user, links.renew(user, actor=user_of(request)))

    def deactivate(self, request: HttpRequest, user_id: int) -> HttpResponse:
        lock_access()
        user = get_object_or_404(User, pk=user_id)
        if not self.has_change_permission(request, user):
            raise PermissionDenied
        with reporting(request, f"{user} is signed out, and can no longer sign in."):
            _change_access(request, user, is_active=False)
        return redirect("admin:auth_user_changelist")

    def _may_renew(self, request: HttpRequest, user: User) -> bool:
        """A link to an account that is in use would let its maker sign in as a colleague."""
        is_invited = not (user.last_login or user.has_usable_password())
        may_change = self.has_change_permission(request, user) and user.is_active and user != request.user
        return may_change and (is_invited or user_of(request).is_superuser)

    def _show_link(
        self, request: HttpRequest, user: User, link: links.NewLink, for_roles: Proposal | None = None
    ) -> HttpResponse:
        """With no redirect, so that the link is stored nowhere on the way."""
        context = {"title": f"Send this link to {user}", "person": user, "link": link, "for_roles": for_roles}
        return TemplateResponse(request, "user_admin/link.html", self.admin_site.each_context(request) | context)

    @admin.display(description="User name", ordering="username")
    def user(self, user: User) -> str:
        return user.username

    @admin.display(description="Name and e-mail", empty_value="")
    def person(self, user: User) -> str:
        return summaries.AccessSummary(user).person

    @admin.display(description="Roles")
    def role_names(self, user: User) -> str:
        return summaries.AccessSummary(user).roles

    def status(self, user: User) -> str:
        return summaries.AccessSummary(user).badge

    @admin.display(description="Last sign-in", ordering="last_login")
    def last_sign_in(self, user: User) -> str:
        return summaries.AccessSummary(user).last_sign_in


class GroupAdmin(AccessAdmin[Group]):
    """Our own roles keep their names and stay, since the next start would make them again."""

    form = RoleForm
    list_display = ["role", "about", "active_users"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).prefetch_related("written", "permissions", "user_set")

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and obj.name in roles.ROLES)

    def get_fields(self, request: HttpRequest, obj: Group | None = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            return ["about", "active_users", "allows"]
        return [*([] if obj and obj.name in roles.ROLES else ["name"]), "description", "permissions"]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        role = form.instance
        if "description" in form.changed_data:
            RoleDescription.objects.filter(role=role).delete()
            if text := form.cleaned_data["description"]:
                RoleDescription.objects.create(role=role, text=text)
            audit.record(user_of(request), "role.described", role.name, text)
        if not change:  # nobody has it yet
            super().save_related(request, form, formsets, change)
            return
        self.note_proposal(request, access.change_role(role, form.cleaned_data["permissions"], actor=user_of(request)))

    @admin.display(ordering="name")
    def role(self, role: Group) -> str:
        return capfirst(role.name)

    @admin.display(description="Description")
    def about(self, role: Group) -> str:
        return roles.describe(role)

    @admin.display(description="Who has it")
    def active_users(self, role: Group) -> str:
        return ", ".join(sorted(each.username for each in role.user_set.all() if each.is_active)) or "Nobody"

    @admin.display(description="Permissions")
    def allows(self, role: Group) -> str:
        return "\n".join(each.name for each in role.permissions.all())


def may_manage(request: HttpRequest, user: User | None) -> bool:
    return user_of(request).is_superuser or not (user and user.is_superuser)


def _may_edit_own_permissions(request: HttpRequest, user: User | None) -> bool:
    return bool(user and user_of(request).is_superuser and user.user_permissions.all())


def _change_access(request: HttpRequest, user: User, **changes: Any) -> Proposal | None:
    stored = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    wanted = msgspec.structs.replace(access.access_of(stored), **changes)
    return access.change_access(stored, wanted, actor=user_of(request))
