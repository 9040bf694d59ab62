"""Sending one message to one channel, through apprise."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from django.conf import settings

from partners import credentials
from partners.errors import PartnerError
from payouts.models import Channel

if TYPE_CHECKING:
    from apprise import NotifyBase

SEND_SECONDS = 10
MAX_ERROR_CHARACTERS = 300


class Message(NamedTuple):
    incident: str  # the same when an alert opens and when it clears
    tone: Literal["failure", "warning", "success"]
    title: str
    body: str


class NotSentError(Exception):
    """The message is for an administrator, and does not hold the address."""


def service_at(address: str) -> "NotifyBase":
    import apprise  # here, since it is slow to load and most processes never need it

    asset = apprise.AppriseAsset(
        app_id="Payout Desk",
        app_desc="Payout Desk",
        app_url=settings.PUBLIC_URL,
        http_redirects=False,
        storage_path=settings.APPRISE_STORAGE,  # where some services' ids are kept, to close what was opened
    )
    if (service := apprise.Apprise.instantiate(address, asset)) is None:
        raise NotSentError("Apprise cannot read this address. Check it against its page for the service.")
    return service


def send(channel: Channel, message: Message) -> None:
    import apprise

    try:
        service = service_at(credentials.resolve(channel.encrypted_credentials)["address"])
    except PartnerError as error:
        raise NotSentError(error.message) from None
    _name_incident(service, message.incident)
    sender = apprise.Apprise(service)
    with sender.notify(message.body, message.title, message.tone, "text", timeout=SEND_SECONDS) as result:
        if not result:
            why = " ".join(entry.message for entry in result.logs()) or f"No answer within {SEND_SECONDS} seconds."
            raise NotSentError(why.replace("\0", "")[:MAX_ERROR_CHARACTERS])


def _name_incident(service: "NotifyBase", incident: str) -> None:
    """So that word that an alert has cleared closes its own incident, and neither opens one nor closes another."""
    from apprise.plugins.jira import NotifyJira
    from apprise.plugins.opsgenie import NotifyOpsgenie
    from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction
    from apprise.plugins.splunk import NotifySplunk

    if isinstance(service, NotifyPagerDuty):
        service.action, service.dedup = PagerDutyAction.MAP, incident
    elif isinstance(service, NotifyOpsgenie | NotifyJira):
        service.entity = incident
    elif isinstance(service, NotifySplunk):
        service.entity_id = incident
