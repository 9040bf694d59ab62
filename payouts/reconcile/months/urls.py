from datetime import date

from django.urls import path, register_converter
from django.urls.converters import StringConverter

from payouts.base.calendar import FIRST_DAY, LAST_DAY
from payouts.reconcile.months import views


class MonthConverter:
    regex = "[0-9]{4}-[0-9]{2}"

    def to_python(self, value: str) -> date:
        first = date.fromisoformat(f"{value}-01")
        if not FIRST_DAY <= first <= LAST_DAY:
            raise ValueError(value)
        return first

    def to_url(self, value: date) -> str:
        return f"{value:%Y-%m}"


class CurrencyConverter(StringConverter):
    regex = "[A-Z]{3}"


register_converter(MonthConverter, "month")
register_converter(CurrencyConverter, "currency")

_MONTH = "reconciliation/months/<month:first>/<slug:slug>/<currency:currency>/"

urlpatterns = [
    path("reconciliation/months/", views.months, name="months"),
    path("reconciliation/months/<month:first>/", views.months, name="months"),
    path(_MONTH, views.one_month, name="month"),
    path(f"{_MONTH}sign-off/", views.sign_off, name="sign_off"),
    path(f"{_MONTH}<slug:name>.csv", views.export, name="month_export"),
]
