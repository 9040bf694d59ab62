"""Partners, with their routes, tariffs, service credits, sources, maintenance windows, tokens and own rules."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models.functions import Now
from django.urls import reverse

from partners import clock
from partners.adapters.registry import ADAPTERS
from partners.own_rules import RuleDefinition, compile_by_kind
from partners.prices import ZERO, Band, Price, percent_words
from partners.readings import CallKind
from partners.rules import Rule
from partners.settings import DAY_SECONDS
from partners.source_addresses import SourceAddress, read_address

MAX_TIMEOUT_SECONDS = 120  # a stopping worker waits this long for its calls, twice over
MAX_WAIT_SECONDS = 30 * DAY_SECONDS
MAX_RULES = 300  # of one partner; each reply is tried against them in turn


class ChangedAtField(models.DateTimeField):
    """Django's `auto_now`, by the shared clock. Migrations see the plain field."""

    def pre_save(self, model_instance: models.Model, add: bool) -> datetime:
        setattr(model_instance, self.attname, at := clock.now())
        return at

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.DateTimeField", args, kwargs


def adapter_choices() -> list[tuple[str, str]]:
    return [(name, adapter.label) for name, adapter in ADAPTERS.items()]


def _between(low: float | date, high: float | date) -> list[MinValueValidator | MaxValueValidator]:
    return [MinValueValidator(low), MaxValueValidator(high)]


def _seconds(help_text: str, low: float = 0, high: float = MAX_WAIT_SECONDS) -> "models.FloatField[Any, float | None]":
    return models.FloatField(null=True, blank=True, validators=_between(low, high), help_text=help_text)


def _percent(name: str, help_text: str) -> "models.FloatField[Any, float | None]":
    return models.FloatField(
        name, null=True, blank=True, validators=[*_between(0, 100), no_fraction], help_text=help_text
    )


def _exact_percent(name: str, help_text: str = "", **options: Any) -> "models.DecimalField[Any, Any]":
    return models.DecimalField(
        name, max_digits=9, decimal_places=6, validators=_between(0, 100), help_text=help_text, **options
    )


def _fee(name: str, help_text: str = "") -> "models.DecimalField[Any, Decimal | None]":
    limits = [MinValueValidator(0)]
    return models.DecimalField(
        name, max_digits=16, decimal_places=4, null=True, blank=True, validators=limits, help_text=help_text
    )


def no_fraction(percent: float | Decimal) -> None:
    if 0 < percent <= 1:
        raise ValidationError("Give a percentage, such as 99.5 and not 0.995.")


def known_zone(name: str) -> None:
    if name not in available_timezones():
        raise ValidationError("Give a zone's IANA name, such as Africa/Nairobi.")


class Method(models.TextChoices):
    MOBILE_MONEY = "mobile_money"
    BANK = "bank"


class TokensFrom(models.TextChoices):
    DESK = "desk", "Payout Desk"
    SENDER = "sender", "Your own sender"


class Partner(models.Model):
    """A vendor account. A setting left empty takes the adapter's default."""

    slug = models.SlugField(
        primary_key=True,
        help_text="Its name in the API and in its callback address, such as acme-zm. It never changes.",
    )
    name = models.CharField(max_length=100, blank=True, help_text="Shown on screens. Empty shows the slug.")
    adapter = models.CharField(max_length=50, choices=adapter_choices)
    base_url = models.CharField("base URL", max_length=200, blank=True, help_text="HTTPS, or HTTP on loopback.")
    encrypted_credentials = models.TextField(blank=True, editable=False)
    options = models.JSONField(default=dict, blank=True)  # text by name, as its adapter declares them
    tokens_from = models.CharField(
        "who fetches access tokens",
        max_length=10,
        blank=True,
        choices=TokensFrom,
        help_text="Empty: your sender if there is no route, or once it supplies one. Otherwise us.",
    )

    paused = models.BooleanField(default=False, help_text="Nothing is sent while it is paused. Checks go on.")
    paused_reason = models.CharField(max_length=300, blank=True)

    timeout_seconds = _seconds("How long to wait for a reply.", 0.1, MAX_TIMEOUT_SECONDS)
    max_in_flight = models.PositiveIntegerField(
        null=True, blank=True, validators=_between(1, 100_000), help_text="Calls at once, across all workers."
    )
    max_per_second = models.FloatField(
        null=True, blank=True, validators=_between(0.001, 1_000_000), help_text="Calls a second, across all workers."
    )
    max_attempts = models.PositiveIntegerField(
        null=True, blank=True, validators=_between(1, 100_000), help_text="Sends of one payout before it is given up."
    )
    rate_limit_wait_seconds = _seconds("How long to wait after a rate limit that names no time.", 0.1, 3600)
    check_after_seconds = models.JSONField(
        null=True, blank=True, help_text="The wait before each check, such as 5, 30, 120. The last repeats for ever."
    )
    resend_after_seconds = _seconds("How long after a send in doubt “not found” allows it to be sent again.")
    not_found_final_seconds = _seconds("When “not found” becomes final. Set it only to what the vendor documents.")
    overdue_after_seconds = _seconds("How long a payout may stay queued, pending or unsure before a person is called.")
    float_warning_seconds = _seconds("Alert when a balance will last less than this. 0 alerts only of a shortfall.")
    statement_lag_seconds = _seconds("How long a payment may take to show on a statement, before it is called missing.")
    statement_time_zone = models.CharField(
        max_length=60,
        blank=True,
        validators=[known_zone],
        help_text="Of its statements' times, such as Africa/Nairobi. Empty takes the installation's.",
    )
    sla_target_percent = _percent("fault-free target (%)", "Of attempts, free of the partner's own faults.")
    sla_paid_percent = _percent("paid-in-time target (%)", "Of transfers, paid within the time below.")
    sla_paid_within_minutes = models.PositiveIntegerField(
        "paid within (minutes)",
        null=True,
        blank=True,
        validators=_between(1, 30 * 24 * 60),
        help_text="From the first send until we hear that it is paid.",
    )

    changed_at = ChangedAtField(auto_now=True)

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.name or self.slug

    def get_absolute_url(self) -> str:
        return reverse("partner", args=[self.slug])

    @property
    def statement_zone(self) -> ZoneInfo:
        return ZoneInfo(self.statement_time_zone or settings.TIME_ZONE)


class Route(models.Model):
    """A corridor that we may send through a partner."""

    partner = models.ForeignKey(Partner, models.CASCADE, related_name="routes")
    country = models.CharField(max_length=2, help_text="ISO 3166, such as ZM.")
    currency = models.CharField(max_length=3, help_text="ISO 4217, such as ZMW.")
    method = models.CharField(max_length=20, choices=Method, default=Method.MOBILE_MONEY)
    provider = models.CharField(
        max_length=50, blank=True, help_text="The network or bank, as callers name it, such as mtn. Empty takes any."
    )
    provider_code = models.CharField(
        max_length=50,
        blank=True,
        help_text="The vendor's code for that network or bank. Empty passes the caller's name on.",
    )
    priority = models.PositiveSmallIntegerField(default=1, help_text="Lowest first; the others are fallbacks.")
    requires = models.JSONField(
        default=list,
        blank=True,
        help_text="What a payout must have: purpose, narration, sender.KEY, recipient.details.KEY.",
    )

    class Meta:
        ordering = ["priority", "partner_id", "-provider"]
        constraints = [
            models.UniqueConstraint(
                fields=["partner", "country", "currency", "method", "provider"], name="one_route_per_corridor"
            )
        ]

    def __str__(self) -> str:
        return f"{self.country} {self.currency} {self.method} {self.provider}".strip()


class Tariff(models.Model):
    """What the contract says that a payout costs, until a later tariff for the same payouts begins."""

    partner = models.ForeignKey(Partner, models.CASCADE, related_name="tariffs")
    currency = models.CharField(max_length=3)
    since = models.DateField(
        "from",
        validators=_between(date(1990, 1, 1), date(2999, 1, 1)),
        help_text="Its first day. It lasts until a later tariff for the same payouts begins.",
    )
    country = models.CharField(max_length=2, blank=True)
    method = models.CharField(max_length=20, choices=Method, blank=True)
    provider = models.CharField(
        "network", max_length=50, blank=True, help_text="As payouts name it, such as mtn. Empty is any network."
    )
    percent = _exact_percent("percent", "Of the payout's amount. Type 1 for 1%.", null=True, blank=True)
    fixed = _fee("fixed fee")
    minimum = _fee("minimum fee")
    maximum = _fee("maximum fee")
    tax_percent = _exact_percent("tax (%)", "Added to the fee, after the minimum and maximum.", null=True, blank=True)
    bands = models.JSONField(default=list, blank=True)  # each has a `Band`'s fields as text
    charged_on_failure = models.BooleanField("also charged when a payout fails or is returned", default=False)

    class Meta:
        default_permissions = ()
        ordering = ["currency", "country", "method", "provider", "since"]
        constraints = [
            models.UniqueConstraint(
                fields=["partner", "currency", "country", "method", "provider", "since"], name="one_tariff_a_day"
            )
        ]

    def __str__(self) -> str:
        scope = (self.currency, self.country, self.method.replace("_", " "), self.provider)
        return f"{' '.join(filter(None, scope))} from {self.since}"

    @property
    def price(self) -> Price:
        tables = ({name: Decimal(text) for name, text in each.items()} for each in self.bands)
        bands = [Band(each.pop("up_to", None), **each) for each in tables]
        plain = Band(None, self.fixed or ZERO, self.percent or ZERO)
        return Price(self.currency, tuple(bands or [plain]), self.minimum, self.maximum, self.tax_percent or ZERO)

    @property
    def precedence(self) -> tuple[bool, int]:
        """Of two tariffs that fit a payout, the higher applies. A network is narrower than any corridor."""
        return bool(self.provider), bool(self.country) + bool(self.method)


def tariff_for(tariffs: Sequence[Tariff], currency: str, scope: Sequence[str], day: date) -> Tariff | None:
    """The narrowest that has begun, and the latest of those. The scope is a country, a method and a network."""
    fitting = (
        each
        for each in tariffs
        if each.currency == currency
        and each.since <= day
        and all(
            own in ("", value) for own, value in zip((each.country, each.method, each.provider), scope, strict=True)
        )
    )
    return max(fitting, key=lambda each: (each.precedence, each.since), default=None)


class SlaTarget(models.TextChoices):
    FAULT_FREE = "fault_free", "Fault-free"
    PAID_IN_TIME = "paid_in_time", "Paid in time"


class CreditTier(models.Model):
    """The share of a month's fees that the contract gives back, when the month falls below a level."""

    partner = models.ForeignKey(Partner, models.CASCADE, related_name="credit_tiers")
    target = models.CharField(max_length=20, choices=SlaTarget, default=SlaTarget.FAULT_FREE)
    below = _exact_percent("below (%)", "The level, such as 99.5. A month exactly at it earns nothing.")
    percent = _exact_percent("credit (% of fees)", "Of one target's levels, only the largest credit counts.")

    class Meta:
        default_permissions = ()
        ordering = ["target", "-below"]
        constraints = [models.UniqueConstraint(fields=["partner", "target", "below"], name="one_credit_a_level")]

    def __str__(self) -> str:
        return f"{SlaTarget(self.target).label} below {percent_words(self.below)}"


class Source(models.Model):
    """A place where a partner leaves its files. Written only after `SourceForm` has passed it."""

    partner = models.ForeignKey(Partner, models.CASCADE, related_name="sources", db_index=False)
    url = models.CharField("address", max_length=500)
    encrypted_credentials = models.TextField(blank=True, editable=False)
    host_key = models.TextField(blank=True, max_length=10_000)  # one on each line
    senders = models.JSONField(default=list, blank=True)
    verified_by = models.CharField("mail server that verifies senders", max_length=253, blank=True)
    trust_from = models.BooleanField("believe the From line with no proof", default=False)
    attachments = models.CharField("names of attachments", max_length=100, blank=True)
    since = models.DateField(
        "pass over files from before", null=True, blank=True, validators=_between(date(2000, 1, 1), date(2999, 1, 1))
    )
    every_minutes = models.PositiveIntegerField("fetch every (minutes)", default=5, validators=_between(1, 24 * 60))
    late_after_hours = models.PositiveIntegerField(
        "a statement is late after (hours)", default=80, validators=_between(0, 100 * 24)
    )
    created_at = models.DateTimeField(db_default=Now(), editable=False)
    changed_at = ChangedAtField(auto_now=True)

    class Meta:
        default_permissions = ()  # it is one of its partner's settings
        ordering = ["partner_id", "id"]
        constraints = [models.UniqueConstraint(fields=["partner", "url"], name="one_source_per_address")]

    def __str__(self) -> str:
        return unquote(self.url)

    def get_absolute_url(self) -> str:
        return reverse("source", args=[self.pk])

    @property
    def address(self) -> SourceAddress:
        return read_address(self.url)


class Repeat(models.IntegerChoices):
    """The days from one window to the next."""

    NEVER = 0
    DAILY = 1
    WEEKLY = 7


class MaintenanceWindow(models.Model):
    """A time that the partner's targets leave out. It follows the clock of the SLA's time zone."""

    partner = models.ForeignKey(Partner, models.CASCADE, related_name="maintenance_windows")
    day = models.DateField(validators=_between(date(2000, 1, 1), date(2999, 1, 1)))
    time = models.TimeField()
    minutes = models.PositiveIntegerField(validators=_between(1, 7 * 24 * 60))
    repeats = models.PositiveSmallIntegerField(choices=Repeat, default=Repeat.NEVER)
    last_day = models.DateField(null=True, blank=True, help_text="For one that repeats. Empty is for ever.")
    note = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["day", "time"]

    def __str__(self) -> str:
        return f"{self.day} {self.time}"

    def clean(self) -> None:
        if self.last_day and not self.repeats:
            raise ValidationError({"last_day": "Only a window that repeats has a last day."})
        if self.last_day and self.day and self.last_day < self.day:
            raise ValidationError({"last_day": "Must not be before the first."})


class AccessToken(models.Model):
    """The token that all workers use. Partners with the same address and credentials share one."""

    key = models.TextField(primary_key=True)
    supplied_for = models.ForeignKey(Partner, models.CASCADE, null=True, related_name="+")  # by a watched sender
    sealed = models.TextField(default="")
    got_at = models.DateTimeField(db_default=Now())
    good_until = models.DateTimeField(db_default=Now())
    renewing_until = models.DateTimeField(db_default=Now())  # one worker's lease on fetching the next

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key


class OwnRule(models.Model):
    """Written only by `store_rules`, after `RuleForm` has passed it."""

    partner = models.ForeignKey("partners.Partner", models.CASCADE, related_name="rules")
    position = models.PositiveSmallIntegerField()  # among the partner's rules for its kind of call
    kind = models.TextField()
    statuses = models.TextField()
    equals = models.JSONField()
    contains = models.JSONField()
    text = models.TextField()
    verdict = models.TextField()
    code = models.TextField(null=True)
    delay_seconds = models.FloatField(null=True)
    read_twice = models.BooleanField()
    note = models.TextField()

    class Meta:
        default_permissions = ()
        ordering = ["position", "id"]

    def __str__(self) -> str:
        return self.definition.compiled().name

    @property
    def definition(self) -> RuleDefinition:
        return msgspec.convert(self, RuleDefinition, from_attributes=True)


def rules_of(slug: str) -> list[RuleDefinition]:
    return [row.definition for row in OwnRule.objects.filter(partner=slug)]


@lru_cache(maxsize=1000)
def compiled_rules(slug: str, changed_at: datetime) -> dict[CallKind, list[Rule]]:
    """Read once for each change of the partner, since intake asks at every request."""
    return compile_by_kind(rules_of(slug))


@transaction.atomic
def store_rules(partner: Partner, rules: Sequence[RuleDefinition]) -> None:
    """Replaces them all. One that stays keeps its row, so the audit log shows only what changed."""
    spare = list(OwnRule.objects.filter(partner=partner))
    positions = Counter[CallKind]()
    for rule in rules:
        positions[rule.kind] += 1
        if row := next((row for row in spare if row.definition == rule), None):
            spare.remove(row)
        row = row or OwnRule(partner=partner, **msgspec.to_builtins(rule))
        row.position = positions[rule.kind]
        row.save()
    OwnRule.objects.filter(id__in=[row.id for row in spare]).delete()
    partner.save(update_fields=["changed_at"])
