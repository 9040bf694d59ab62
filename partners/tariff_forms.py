"""Validates tariffs and service credits, for the admin and the partners file alike."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations, pairwise
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from partners.forms import CountryField, CurrencyField
from partners.models import CreditTier, Partner, SlaTarget, Tariff, no_fraction
from partners.prices import Band

MAX_BANDS = 100
MAX_BAND_CHARACTERS = 200

_SCOPE = ("country", "method", "provider")
_NUMBER = r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?"
_BAND_LINE = re.compile(
    rf"(?:(?:up to|(?P<start>{_NUMBER})(?:\s*(?:-|\N{{EN DASH}}|to)|\t))\s*)?(?P<up_to>{_NUMBER}|above)"
    rf"(?:\s*[:=]\s*|\s+)(?P<fee>free|{_NUMBER}\s*%?(?:\s*\+\s*{_NUMBER}\s*%?)?)",
    re.IGNORECASE,
)
_BAND_EXAMPLE = '{ up_to = "1500", fixed = "5", percent = "1" }'

BandTable = dict[str, str]


def plain_decimal(number: Decimal) -> str:
    return f"{number.normalize():zf}"


class ExactField(forms.DecimalField):
    """Typed as text: a browser's number box drops what it cannot read, and shows zeros that mean nothing."""

    widget = forms.TextInput({"inputmode": "decimal"})
    default_error_messages = {"invalid": "Give a number such as 1.5, with no comma, percent sign or currency."}

    def prepare_value(self, value: Any) -> Any:
        return plain_decimal(value) if isinstance(value, Decimal) else value


class BandsField(forms.Field):
    """A list of tables, or text with a band on each line."""

    _PARTS = {
        "up_to": ExactField(min_value=0, max_digits=19, decimal_places=4),
        "fixed": ExactField(min_value=0, max_digits=16, decimal_places=4),
        "percent": ExactField(min_value=0, max_value=100, max_digits=9, decimal_places=6),
    }

    def __init__(self, **options: Any) -> None:
        super().__init__(
            required=False,
            label="Or bands",
            help_text="In place of a percent and a fixed fee. One on each line: the largest amount in it, and its fee. "
            "You can paste an operator's table, with lines such as “101 - 500: 7”. The last may be “above: 1.5%”.",
            widget=forms.Textarea({"rows": 3, "placeholder": "Such as 100: 0\nand on the next line, 1500: 5 + 1%"}),
        )

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(band_line, value)) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or "") != (data or ""))

    def to_python(self, value: object) -> list[BandTable]:
        tables = list(_typed_bands(value)) if isinstance(value, str) else [] if value is None else value
        if not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
            raise ValidationError(f"Give a list of bands, such as [{_BAND_EXAMPLE}].")
        if len(tables) > MAX_BANDS:
            raise ValidationError(f"Give at most {MAX_BANDS} bands.")
        bands = [self._band(position, table) for position, table in enumerate(tables, 1)]
        for position, (lower, higher) in enumerate(pairwise(bands), 1):
            if "up_to" not in lower:
                raise ValidationError(f"Band {position} needs an up_to. Only the last band may have no end.")
            if "up_to" in higher and Decimal(higher["up_to"]) <= Decimal(lower["up_to"]):
                raise ValidationError(f"Band {position + 1} must end above {lower['up_to']}. Give the lowest first.")
        return bands

    def _band(self, position: int, table: dict[str, object]) -> BandTable:
        band = {}
        for name, value in table.items():
            if name not in Band._fields:
                raise ValidationError(f"Band {position}, {name}: Unknown. A band is like {_BAND_EXAMPLE}.")
            try:
                band[name] = plain_decimal(self._PARTS[name].clean(str(value)))
            except ValidationError as error:
                raise ValidationError(f"Band {position}, {name}: {error.messages[0]}") from None
        if not band.keys() & {"fixed", "percent"}:
            raise ValidationError(f'Band {position} needs a fixed fee or a percent. For no fee, give fixed = "0".')
        return band


def band_line(band: BandTable) -> str:
    parts = [band.get("fixed"), f"{band['percent']}%" if "percent" in band else None]
    return f"{band.get('up_to', 'above')}: {' + '.join(filter(None, parts))}"


def _typed_bands(text: str) -> Iterator[BandTable]:
    last: Decimal | None = None
    for position, line in enumerate(filter(None, map(str.strip, text.splitlines())), 1):
        found = _BAND_LINE.fullmatch(line) if len(line) <= MAX_BAND_CHARACTERS else None
        parts = found["fee"].lower().replace("free", "0").replace(",", "").split("+") if found else []
        band = {"percent" if "%" in part else "fixed": part.strip("% \t") for part in parts}
        if not found or len(band) < len(parts):
            raise ValidationError(f"Band {position} cannot be read. Write it like 1500: 5, or 1500: 5 + 1%.")
        start, end = (found[name] and found[name].replace(",", "") for name in ("start", "up_to"))
        if start and last is not None and not 0 <= Decimal(start) - last <= 1:
            raise ValidationError(f"Band {position} starts at {start}, but the one before ends at {last}.")
        last = None if end.isalpha() else Decimal(end)
        yield band if last is None else {"up_to": end} | band


class TariffForm(forms.ModelForm[Tariff]):
    class Meta:
        model = Tariff
        fields = [
            *("currency", "since", "country", "method", "provider"),
            *("percent", "fixed", "minimum", "maximum", "tax_percent", "bands", "charged_on_failure"),
        ]
        field_classes = {
            "currency": CurrencyField,
            "country": CountryField,
            "bands": BandsField,
            **dict.fromkeys(("percent", "fixed", "minimum", "maximum", "tax_percent"), ExactField),
        }

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        # Or 01/12/2026 would be read as January.
        self.fields["since"].input_formats = ["%Y-%m-%d"]  # type: ignore[attr-defined]
        self.fields["since"].error_messages["invalid"] = "Give a day, such as 2026-12-01."

    def clean_provider(self) -> str:
        return str(self.cleaned_data["provider"]).lower()

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        is_plain = data["percent"] is not None or data["fixed"] is not None
        if is_plain and data["bands"]:
            self.add_error(
                "bands", "Give bands, or a percent and a fixed fee, but not both. A band may have a percent."
            )
        elif not (is_plain or data["bands"]):
            self.add_error("percent", "Give a percent, a fixed fee or bands. For no fee, give 0.")
        if None not in (data["minimum"], data["maximum"]) and data["maximum"] < data["minimum"]:
            self.add_error("maximum", "Must not be less than the minimum.")
        return data


class CreditTierForm(forms.ModelForm[CreditTier]):
    class Meta:
        model = CreditTier
        fields = ["target", "below", "percent"]
        field_classes = {"below": ExactField, "percent": ExactField}

    def clean_below(self) -> Decimal:
        below: Decimal = self.cleaned_data["below"]
        no_fraction(below)
        return below


def tariff_objections(tariffs: Sequence[Tariff]) -> Iterator[str]:
    """Where a payout would fit two, and neither is the narrower."""
    for one, other in combinations(tariffs, 2):
        if (one.currency, one.precedence) != (other.currency, other.precedence):
            continue
        ours, theirs = _scope(one), _scope(other)
        if ours == theirs:
            if one.since == other.since:
                yield f"The tariff for {one} is given twice."
        elif ours | theirs == theirs | ours and not any(
            (each.currency, _scope(each)) == (one.currency, ours | theirs) and each.since <= max(one.since, other.since)
            for each in tariffs
        ):
            yield (
                f"A payout could fit both the tariff for {one} and the one for {other}. "
                "Give one of them both a country and a method, or add a tariff that has both."
            )


def credit_objections(partner: Partner, tiers: Sequence[CreditTier]) -> Iterator[str]:
    if not partner.sla_paid_within_minutes and any(each.target == SlaTarget.PAID_IN_TIME for each in tiers):
        yield "A credit for paying late needs the paid-in-time target, with its minutes."
    yield from (
        f"The credit for “{one}” is given twice." for one, other in combinations(map(str, tiers), 2) if one == other
    )


def _scope(tariff: Tariff) -> dict[str, str]:
    return {name: value for name in _SCOPE if (value := getattr(tariff, name))}
