"""Fails a test in which one of our templates names something that is not there, which Django would render as nothing.

`string_if_invalid` would miss `if`, `for` and a component's attributes, and would break the admin's own templates.

What may be absent: anything of None or of an empty value, a key of a dict, and a name that its template declares.
A component declares it in `<c-vars>`, and any other template in a comment such as `{# Optional: page sections #}`.
"""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pytest
from django.conf import settings
from django.template.base import Variable, VariableDoesNotExist

_DECLARATION = re.compile(r"\{# Optional: (.*?) #\}|<c-vars (.*?)/>")


@pytest.fixture(autouse=True)
def undefined_in_templates():
    """They are collected and not raised, since `{% if a or b %}` swallows any exception."""
    found, resolve = set(), Variable._resolve_lookup

    def resolve_or_note(variable, context):
        try:
            return resolve(variable, context)
        except VariableDoesNotExist as error:
            name, owner = error.params
            template = None if _may_lack_anything(owner) else _being_rendered()
            if template and name not in _declared_in(template.name):
                found.add(f"{template.template_name}: {variable.var}")
            raise

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Variable, "_resolve_lookup", resolve_or_note)
        yield found
    assert not found, f"Undefined in templates (see tests/support/templates.py): {sorted(found)}"


def _being_rendered():
    """The origin of the template, if it is ours. A component's attribute has none, so its caller's is taken."""
    frame = inspect.currentframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "render_annotated" and (origin := frame.f_locals["self"].origin).template_name:
            return origin if origin.name.startswith(str(settings.TEMPLATES[0]["DIRS"][0])) else None
    return None


def _may_lack_anything(owner):
    is_empty = owner is None or (isinstance(owner, str | list | tuple) and not owner)
    return is_empty or isinstance(owner, Mapping)


@cache
def _declared_in(path):
    return set(re.findall(r"\w+", " ".join(map("".join, _DECLARATION.findall(Path(path).read_text())))))
