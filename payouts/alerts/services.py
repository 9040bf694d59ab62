"""Hands one message to a channel's service, through apprise, within a time limit."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from django.conf import settings

from partners import credentials
from partners.errors import PartnerError
from payouts.alerts.sockets import cut_afterwards
from payouts.models import AlertNews, Channel

if TYPE_CHECKING:
    from apprise import NotifyBase

SEND_SECONDS = 10
MAX_ERROR_CHARACTERS = 300
_CAUSE = "Socket Exception: "

Tone = Literal["failure", "warning", "info", "success"]


class IncidentService(NamedTuple):
    """One that keeps an incident open and calls people itself, in apprise's words for it."""

    key: str  # the attribute that names the incident
    acknowledge: str  # this and the next are actions
    resolve: str


_INCIDENT_SERVICES = {
    "NotifyPagerDuty": IncidentService("dedup", "acknowledge", "resolve"),
    "NotifyOpsgenie": IncidentService("entity", "acknowledge", "close"),
    "NotifyJira": IncidentService("entity", "acknowledge", "close"),
    "NotifySplunk": IncidentService("entity_id", "acknowledgement", "recovery"),
    "NotifyILert": IncidentService("dedup", "acknowledge", "resolve"),
    "NotifyPagerTree": IncidentService("thirdparty", "acknowledge", "resolve"),
    "NotifySIGNL4": IncidentService("external_id", "acknowledge", "resolve"),
}


class Message(NamedTuple):
    incident: str  # the same in every message about one alert
    news: str
    tone: Tone
    title: str
    body: str


class NotSentError(Exception):
    """The message is for an administrator, and does not hold the address."""


def send(channel: Channel, message: Message) -> None:
    address = address_of(channel)
    service = service_at(address)
    if (words := _INCIDENT_SERVICES.get(type(service).__name__)) is None:
        _notify(service, message)
    elif message.news not in (AlertNews.REMINDER, AlertNews.DIGEST):  # either would open an incident of its own
        if message.news == AlertNews.AGAIN:  # an acknowledged incident calls nobody, so a new one takes its place
            _notify(_for_incident(service_at(address), words, message.incident, words.resolve), message)
        actions: dict[str, str] = {AlertNews.ACKNOWLEDGED: words.acknowledge, AlertNews.CLEARED: words.resolve}
        _notify(_for_incident(service, words, message.incident, actions.get(message.news)), message)


def address_of(channel: Channel) -> str:
    try:
        return credentials.resolve(channel.encrypted_credentials)["address"]
    except PartnerError as error:
        raise NotSentError(error.message) from None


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


def keeps_incidents(channel: Channel) -> bool:
    try:
        return type(service_at(address_of(channel))).__name__ in _INCIDENT_SERVICES
    except NotSentError:
        return False


def _notify(service: "NotifyBase", message: Message) -> None:
    import apprise

    # Only its debug log says why e-mail failed. For other services, that log may hold the address.
    level = logging.DEBUG if type(service).__name__ == "NotifyEmail" else logging.WARNING
    # At its timeout apprise only stops waiting. Its thread ends when the connection is cut.
    with cut_afterwards():
        result = apprise.Apprise(service).notify(
            message.body, message.title, message.tone, "text", timeout=SEND_SECONDS, log_level=level
        )
    with result:
        if not result:
            said = [each.message for each in result.logs() if each.level != "DEBUG" or _CAUSE in each.message]
            why = " ".join(said).replace(f" {_CAUSE}", ": ") or f"No answer within {SEND_SECONDS} seconds."
            raise NotSentError(why.replace("\0", "")[:MAX_ERROR_CHARACTERS])


def _for_incident(service: Any, words: IncidentService, incident: str, action: str | None) -> Any:
    """So that a message acts on its own incident. With no action, the service opens one as its address says."""
    setattr(service, words.key, incident)
    service.action = action or service.action
    if type(service).__name__ == "NotifyPagerDuty" and action == words.acknowledge:
        service.send = partial(_acknowledge_at_pagerduty, service)
    return service


def _acknowledge_at_pagerduty(service: Any, *_: object, **__: object) -> bool:
    """Apprise can only trigger and resolve there."""
    import requests
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    event = {"routing_key": service.integration_key, "event_action": "acknowledge", "dedup_key": service.dedup}
    url = PAGERDUTY_API_LOOKUP[service.region_name]
    reply = requests.post(url, json=event, timeout=SEND_SECONDS, verify=service.verify_certificate)
    if not reply.ok:
        service.logger.warning("PagerDuty answered with status %s.", reply.status_code)
    return bool(reply.ok)
