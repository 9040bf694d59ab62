"""Alert channels, in the admin: their addresses, what they take, how they are doing, and a test message."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Count, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.html import format_html

from partners import credentials
from partners.errors import PartnerError
from partners.models import Partner
from payouts.alerts import services
from payouts.alerts.channel_changes import SETTINGS, change_channel, delete_channel, settings_in_words
from payouts.alerts.coverage import unheard_kinds
from payouts.alerts.filters import KIND_CHOICES
from payouts.alerts.messages import local_time
from payouts.alerts.services import Message, NotSentError
from payouts.approvals.admin import ProposingAdmin
from payouts.models import AlertDelivery, AlertNews, Channel, SlaSumsState
from payouts.policy.states import AlertKind
from payouts.ui.access import user_of
from payouts.ui.stale_forms import GuardedAdmin

USUAL_REMIND_MINUTES = 30

_TO_TEST = "_test"
_EXAMPLES = (
    "slack://TOKEN_A/TOKEN_B/TOKEN_C, pagerduty://INTEGRATION_KEY@API_KEY or mailtos://USER:PASSWORD@HOST?to=ADDRESS"
)


def _ticks(label: str, choices: Any, help_text: str) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label=label, choices=choices, help_text=help_text, required=False, widget=forms.CheckboxSelectMultiple
    )


class ChannelForm(forms.ModelForm[Channel]):
    address = forms.CharField(
        required=False,
        max_length=2000,
        widget=forms.PasswordInput({"size": 70, "autocomplete": "new-password"}),
        help_text=f"An apprise URL, such as {_EXAMPLES}. Or env:VARIABLE. Never shown again; leave empty to keep it.",
    )
    kinds = _ticks("Only these kinds", KIND_CHOICES, "Tick none to take every kind, including those added later.")
    partners = _ticks(
        "Only these partners",
        lambda: [(partner.slug, str(partner)) for partner in Partner.objects.all()],
        "Tick none to take every partner. If you tick any, alerts that are about no one partner are left out too.",
    )
    remind_minutes = forms.IntegerField(
        label="Minutes between reminders",
        required=False,
        min_value=5,
        max_value=24 * 60,
        help_text="An urgent alert is sent again until someone acknowledges it. Leave empty for no reminders.",
    )
    digest_hour = forms.TypedChoiceField(
        label="Daily digest",
        required=False,
        coerce=int,
        empty_value=None,
        choices=[("", "No digest"), *((hour, f"At {hour:02}:00") for hour in range(24))],
        help_text="What opened, cleared and was decided, and what still waits. The first is sent at once.",
    )

    class Meta:
        model = Channel
        fields = ["name", "address", *SETTINGS[1:]]
        labels = {"digest_zone": "Time zone of the digest", "enabled": "Switched on"}
        help_texts = {"digest_zone": "Such as Africa/Nairobi."}

    def clean(self) -> dict[str, Any] | None:
        given = self.cleaned_data
        takes = given.get("takes", "")
        others = [kind.traits.in_words for kind in map(AlertKind, given.get("kinds", ())) if kind.severity != takes]
        if others and takes not in ("", Channel.NO_ALERTS):
            self.add_error("takes", f"With this choice, these ticked kinds would never be sent: {', '.join(others)}.")
        if given.get("digest_hour") is not None:
            if given.get("digest_zone") == "":
                self.add_error("digest_zone", "Give the digest's time zone, such as Africa/Nairobi.")
            if "address" in given and services.keeps_incidents(self.instance):
                self.add_error(
                    "digest_hour", "This service would open an incident for each digest. Use e-mail or chat."
                )
        return super().clean()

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


class ChannelAdmin(ProposingAdmin[Channel], GuardedAdmin[Channel]):
    form = ChannelForm
    audit_kind = "settings"
    change_form_template = "alerts/channel_form.html"
    change_list_template = "alerts/channel_list.html"
    list_display = ["name", "service", "takes_in_words", "digest", "is_on", "status"]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"unheard": unheard_kinds(Channel.objects.all())})

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"remind_minutes": USUAL_REMIND_MINUTES, "digest_zone": SlaSumsState.objects.get().zone}

    def save_model(self, request: HttpRequest, obj: Channel, form: Any, change: bool) -> None:
        if change:
            self.note_proposal(request, change_channel(obj, form.cleaned_data["address"], user=user_of(request)))
        else:
            obj.save()

    def delete_model(self, request: HttpRequest, obj: Channel) -> None:
        self.note_proposal(request, delete_channel(obj, user=user_of(request)))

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

    def get_fieldsets(self, request: HttpRequest, obj: Channel | None = None) -> Any:
        return [
            ("Where alerts go", {"fields": ["name", "address", *self.get_readonly_fields(request, obj), "enabled"]}),
            ("Which alerts", {"fields": ["takes", "kinds", "partners"]}),
            ("Reminders and the digest", {"fields": ["remind_minutes", "digest_hour", "digest_zone"]}),
        ]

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
        if _TO_TEST not in request.POST or self.waiting_proposal(request):
            return None
        request.session[_TO_TEST] = str(channel.id)
        return redirect("admin:payouts_channel_change", channel.id)

    @admin.display(description="Takes")
    def takes_in_words(self, channel: Channel) -> str:
        words = settings_in_words(channel)
        chosen = [words[name] for name, only in (("Kinds", channel.kinds), ("Partners", channel.partners)) if only]
        return " · ".join(chosen if channel.kinds and not channel.takes else [words["Takes"], *chosen])

    @admin.display(description="Daily digest")
    def digest(self, channel: Channel) -> str:
        return settings_in_words(channel)["Daily digest"]

    @admin.display(description="State", ordering="enabled")
    def is_on(self, channel: Channel) -> str:
        return format_html('<span class="badge {}">{}</span>', *(("done", "On") if channel.enabled else ("", "Off")))

    @admin.display
    def status(self, channel: Any) -> str:
        if channel.last_error:
            return f"{channel.waiting:,} waiting. {channel.last_error}"
        return f"Last told at {local_time(channel.told_at)}." if channel.told_at else "No alert has been sent to it."

    def _send_test(self, request: HttpRequest, channel: Channel) -> None:
        body = f"{request.user.get_username()} sent this to test the channel {channel}. Nothing is wrong."
        try:
            services.send(
                channel, Message("payoutdesk-test", AlertNews.OPENED, "warning", "Test from Payout Desk", body)
            )
        except NotSentError as error:
            self.message_user(request, f"The test did not reach {channel}. {error}", messages.ERROR)
        else:
            self.message_user(request, f"{channel} took the test.", messages.SUCCESS)
