"""The admin's forms for a user and for a role."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group, Permission, User
from django.db.models import Q, QuerySet
from django.utils.html import format_html
from django.utils.text import capfirst

from payouts import roles

_IN_USE = Q(content_type__app_label__in=["partners", "payouts"]) | Q(content_type__model__in=["user", "group"])


class PermissionsField(forms.ModelMultipleChoiceField[Permission]):
    """Those for the desk come before those for the admin."""

    def __init__(self, **options: Any) -> None:
        every = Permission.objects.filter(_IN_USE).alias(is_for_admin=~Q(content_type__model="payout"))
        ordered = every.order_by("is_for_admin", "content_type__model", "name")
        super().__init__(ordered, required=False, widget=forms.CheckboxSelectMultiple({"class": "many"}), **options)

    def label_from_instance(self, obj: Permission) -> str:
        return obj.name.replace(" group", " role")


class UserForm(forms.ModelForm[User]):
    class Meta:
        model = User
        fields = ["username", "first_name", "last_name", "email", "is_active", "groups", "is_superuser"]
        widgets = {"groups": forms.CheckboxSelectMultiple({"class": "described"})}
        labels = {"username": "User name", "email": "E-mail address", "groups": "Roles", "is_superuser": "Superuser"}
        help_texts = {
            "username": "They sign in with this, and the audit log names them by it. For example, amani.",
            "is_active": "Untick it when they leave. They are signed out at once, and their history stays.",
            "groups": "Any role but viewer takes a second person's approval, if you have a colleague.",
            "is_superuser": "May do everything, edit roles, and help a colleague who has forgotten their password.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if isinstance(field := self.fields.get("groups"), forms.ModelMultipleChoiceField):
            field.widget.choices = [(role.pk, _described(role)) for role in roles.every_role()]
            field.required = not self.instance.pk
            field.error_messages["required"] = "Tick at least one role."

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        if "username" in self.changed_data and (other := self._others().filter(username__iexact=name).first()):
            raise forms.ValidationError(f"There is already a user named {other}.")
        return name

    def clean_email(self) -> str:
        email: str = self.cleaned_data["email"]
        if email and "email" in self.changed_data and (other := self._others().filter(email__iexact=email).first()):
            raise forms.ValidationError(f"The user {other} has this address. One person has one account.")
        return email

    def _others(self) -> QuerySet[User]:
        return User.objects.exclude(pk=self.instance.pk)


class UserWithPermissionsForm(UserForm):
    """For a user who has some of their own, from before roles were the only way to give them."""

    user_permissions = PermissionsField(label="Permissions of their own, besides their roles")


class RoleForm(forms.ModelForm[Group]):
    description = forms.CharField(
        required=False,
        max_length=300,
        help_text="One sentence, shown wherever the role is chosen. Leave it empty to show the usual one.",
    )
    permissions = PermissionsField(help_text="Adding one that does more than look takes a second person's approval.")

    class Meta:
        model = Group
        fields = ["name", "permissions"]

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["description"] = self.instance.written.text if hasattr(self.instance, "written") else ""


def _described(role: Group) -> str:
    return format_html('<span>{} <small class="muted">{}</small></span>', capfirst(role.name), roles.describe(role))
