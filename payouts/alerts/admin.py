"""Alert channels, in the admin: their addresses, how they are doing, and a test message."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Count, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from partners import credentials
from partners.errors import PartnerError
from payouts.alerts import services
from payouts.alerts.messages import local_time
from payouts.alerts.services import Message, NotSentError
from payouts.models import AlertDelivery, Channel
from payouts.ui.stale_forms import GuardedAdmin

_TO_TEST = "_test"
_EXAMPLES = (
    "slack://TOKEN_A/TOKEN_B/TOKEN_C, pagerduty://INTEGRATION_KEY@API_KEY or mailtos://USER:PASSWORD@HOST?to=ADDRESS"
)


class ChannelForm(forms.ModelForm[Channel]):
    address = forms.CharField(
        required=False,
        max_length=2000,
        widget=forms.PasswordInput({"size": 70, "autocomplete": "new-password"}),
        help_text=f"An apprise URL, such as {_EXAMPLES}. Or env:VARIABLE. Never shown again; leave empty to keep it.",
    )

    class Meta:
        model = Channel
        fields = ["name", "address", "takes", "enabled"]

    def clean_address(self) -> str:
        address: str = self.cleaned_data["address"]
        if not address and self.instance.encrypted_credentials:
            return ""
        if not address:
            raise ValidationError("Give the channel's address.")
        stored = credentials.encrypt({"address": address})
        try:
            service = services.service_at(credentials.resolve(stored)["address"])
        except (NotSentError, PartnerError) as error:
            raise ValidationError(getattr(error, "message", str(error))) from None
        self.instance.encrypted_credentials, self.instance.service = stored, str(service.service_name)
        return address


class ChannelAdmin(GuardedAdmin[Channel]):
    form = ChannelForm
    change_form_template = "alerts/channel_form.html"
    list_display = ["name", "service", "takes_in_words", "enabled", "status"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        """With what `status` shows."""
        deliveries = AlertDelivery.objects.filter(channel=OuterRef("pk"))
        waiting = deliveries.filter(sent_at=None)
        status = {
            "waiting": waiting.values("channel").annotate(count=Count("*")).values("count"),
            "last_error": waiting.exclude(error="").order_by("-due_at").values("error")[:1],
            "told_at": deliveries.exclude(sent_at=None).order_by("-sent_at").values("sent_at")[:1],
        }
        return super().get_queryset(request).annotate(**status)

    def get_readonly_fields(self, request: HttpRequest, obj: Channel | None = None) -> list[str]:
        return ["service", "status"] if obj else []

    def response_add(self, request: HttpRequest, obj: Channel, post_url_continue: str | None = None) -> HttpResponse:
        return self._test_next(request, obj) or super().response_add(request, obj, post_url_continue)

    def response_change(self, request: HttpRequest, obj: Channel) -> HttpResponse:
        return self._test_next(request, obj) or super().response_change(request, obj)

    def change_view(self, request: HttpRequest, object_id: str, *more: Any, **options: Any) -> HttpResponse:
        if request.method == "GET" and request.session.pop(_TO_TEST, None) == object_id:
            self._send_test(request, get_object_or_404(Channel, id=object_id))
        return super().change_view(request, object_id, *more, **options)

    def _test_next(self, request: HttpRequest, channel: Channel) -> HttpResponse | None:
        """The next page sends it, so that the transaction that saves the channel does not wait for its answer."""
        if _TO_TEST not in request.POST:
            return None
        request.session[_TO_TEST] = str(channel.id)
        return redirect("admin:payouts_channel_change", channel.id)

    @admin.display(description="Takes")
    def takes_in_words(self, channel: Channel) -> str:
        return channel.get_takes_display()

    @admin.display
    def status(self, channel: Any) -> str:
        if channel.last_error:
            return f"{channel.waiting:,} waiting. {channel.last_error}"
        return f"Last told at {local_time(channel.told_at)}." if channel.told_at else "No alert has been sent to it."

    def _send_test(self, request: HttpRequest, channel: Channel) -> None:
        body = f"{request.user.get_username()} sent this to test the channel {channel}. Nothing is wrong."
        try:
            services.send(channel, Message("payoutdesk-test", "test", "warning", "Test from Payout Desk", body))
        except NotSentError as error:
            self.message_user(request, f"The test did not reach {channel}. {error}", messages.ERROR)
        else:
            self.message_user(request, f"{channel} took the test.", messages.SUCCESS)
