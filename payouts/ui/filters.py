from typing import Any

import django_filters
from django import forms


def day_filter(label: str, method: str) -> Any:
    return django_filters.DateFilter(method=method, label=label, widget=forms.DateInput({"type": "date"}))


def choice_filter(label: str, options: Any, **more: Any) -> Any:
    return django_filters.ChoiceFilter(choices=options, label=label, empty_label="Any", **more)
