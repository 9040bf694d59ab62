"""What a new installation does first, for each of the two ways in."""

from typing import NamedTuple

from django.contrib.auth.models import User
from django.urls import reverse

from partners.models import Partner, Route
from payouts.approvals import two_people
from payouts.approvals.people import COLLEAGUES
from payouts.models import ApiKey, Channel, Payout, Statement
from payouts.owed.needed_files import needed_files
from payouts.roles import people_who_may
from payouts.ui.steps import SetupStep


class FirstSteps(NamedTuple):
    with_files: list[SetupStep]
    with_a_sender: list[SetupStep]


def is_new() -> bool:
    """Until there are payouts, and either something that brings more or a statement to check them against."""
    if not Payout.objects.exists():
        return True
    return not (_has_used_a_key() or Route.objects.exists() or Statement.objects.exists())


def steps_for(user: User) -> FirstSteps:
    return FirstSteps(needed_files(), _sender_steps(user))


def _has_used_a_key() -> bool:
    return ApiKey.objects.exclude(last_used_at=None).exists()


def _sender_steps(user: User) -> list[SetupStep]:
    def by_administrator(title: str, why: str, path: str, button: str, is_done: bool, permission: str) -> SetupStep:
        return SetupStep(title, why, path, button, is_done, permission, "an administrator")

    return [
        by_administrator(
            "Add a colleague as approver",
            "Decisions about money take two people. If you work alone, switch that off under Approvals.",
            reverse("admin:auth_user_add"),
            "Add a user",
            not two_people.is_on() or any(people_who_may(each).exclude(pk=user.pk).exists() for each in COLLEAGUES),
            "auth.add_user",
        ),
        by_administrator(
            "Connect a partner",
            "A vendor account to pay through, or to watch while your own service sends.",
            reverse("admin:partners_partner_add"),
            "Connect a partner",
            Partner.objects.exclude(adapter="none").exists(),
            "partners.add_partner",
        ),
        by_administrator(
            "Say where alerts go",
            "Slack, PagerDuty, e-mail and others.",
            reverse("admin:payouts_channel_add"),
            "Add a channel",
            Channel.objects.exists(),
            "payouts.add_channel",
        ),
        by_administrator(
            "Create an API key",
            "Your service uses it to order payouts, or to report those that it sends itself.",
            reverse("admin:payouts_apikey_add"),
            "Create a key",
            ApiKey.objects.filter(revoked_at=None).exists(),
            "payouts.add_apikey",
        ),
        by_administrator(
            "Send or report a first payout",
            "The API reference has a request to copy.",
            reverse("api_reference"),
            "Open the reference",
            _has_used_a_key() and Payout.objects.exists(),
            "payouts.view_payout",
        ),
    ]
