from django.contrib import admin
from django.http import HttpRequest

from payouts.alerts.admin import ChannelAdmin
from payouts.models import ApiKey, Channel

admin.site.register(Channel, ChannelAdmin)


@admin.register(ApiKey)
class ApiKeyAdmin(admin.ModelAdmin[ApiKey]):
    """Keys are made with `createapikey`, which shows each one once. Deleting one revokes it."""

    list_display = ["name", "prefix", "read_only", "created_at"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ApiKey | None = None) -> bool:
        return False
