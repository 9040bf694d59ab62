"""An administrator manages colleagues, but cannot become one of them, or a superuser."""

from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.contrib.auth import admin as auth
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from payouts.approvals import people
from payouts.approvals.admin import ProposingAdmin, redirect_to_proposal
from payouts.ui.access import user_of
from payouts.ui.stale_forms import GuardedAdmin
from payouts.user_admin import access


class UserAdmin(ProposingAdmin[User], GuardedAdmin[User], auth.UserAdmin[User]):
    actions = None
    filter_horizontal = ()
    list_display = ("username", "email", "roles", "is_active", "is_staff", "is_superuser")
    list_filter = ()
    search_fields = ()

    def roles(self, user: User) -> str:
        return ", ".join(sorted(group.name for group in user.groups.all()))

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("groups")

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_change_permission(request, obj) and may_manage(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_delete_permission(request, obj) and may_manage(request, obj)

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj is None:
            return [(None, {"fields": ["username", "password1", "password2"]})]
        is_superuser = user_of(request).is_superuser
        powers = ["is_superuser", "user_permissions"] if is_superuser else []
        password = ["password"] if is_superuser else []
        return [
            (None, {"fields": ["username", *password, "first_name", "last_name", "email"]}),
            ("Access", {"fields": ["is_active", "is_staff", "groups", *powers, "last_login", "date_joined"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        fixed = ["last_login", "date_joined"]
        if obj is None or user_of(request).is_superuser:
            return fixed
        # The log knows people by name.
        return [*fixed, "username", *(["groups"] if obj == request.user else [])]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.name == "groups":
            options |= {"widget": forms.CheckboxSelectMultiple, "label": "Roles", "help_text": ""}
        return super().formfield_for_manytomany(db_field, request, **options)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if not change:
            obj.save()
            people.record_given_password(obj, given_by=user_of(request))
            return
        obj.save(update_fields=["username", "first_name", "last_name", "email"])
        stored = User.objects.select_for_update(no_key=True).get(pk=obj.pk)
        given = {
            name: frozenset(each.pk for each in value) if isinstance(value, QuerySet) else value
            for name, value in form.cleaned_data.items()
            if name in access.Access.__struct_fields__
        }
        wanted = msgspec.structs.replace(access.access_of(stored), **given)
        self.note_proposal(request, access.change_access(stored, wanted, actor=user_of(request)))

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """`save_model` has seen to the roles and permissions."""

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        with people.record_departures(user_of(request)):
            obj.delete()

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> HttpResponse:
        """Whoever can set a colleague's password can be their own second person."""
        if not user_of(request).is_superuser:
            raise PermissionDenied
        user = self.get_object(request, id)
        if request.method == "POST" and user and user != request.user:
            form = self.change_password_form(User.objects.get(pk=user.pk), request.POST)
            if form.is_valid():
                proposal = access.propose_password(user, form.save(commit=False).password, actor=user_of(request))
                if proposal.is_waiting:
                    return redirect_to_proposal(request, proposal)
                messages.success(request, f"The password is set. {user} must change it when they next sign in.")
                return redirect("admin:auth_user_change", user.pk)
        return super().user_change_password(request, id, form_url)


class GroupAdmin(ProposingAdmin[Group], GuardedAdmin[Group], auth.GroupAdmin):
    actions = None
    filter_horizontal = ()

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        if not change:  # nobody has it yet
            super().save_related(request, form, formsets, change)
            return
        wanted = form.cleaned_data["permissions"]
        self.note_proposal(request, access.change_role(form.instance, wanted, actor=user_of(request)))

    def delete_model(self, request: HttpRequest, obj: Group) -> None:
        with people.record_departures(user_of(request)):
            obj.delete()


def may_manage(request: HttpRequest, user: User | None) -> bool:
    return user_of(request).is_superuser or not (user and user.is_superuser)
