"""The on-call playbook, whole or one entry. In its file, an entry's heading is the alert's kind or the error code."""

import re
from functools import cache
from pathlib import Path

from django.utils.safestring import SafeString
from markdown import markdown

from payouts.models.fields import label
from payouts.policy.states import AlertKind

_ENTRY = re.compile(r"^### (\w+)\n(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\[([^]]+)]\([^)]+\)")


@cache
def whole_playbook(*, with_links: bool = True) -> SafeString:
    names = {kind.value: kind.traits.in_words for kind in AlertKind}
    text = _ENTRY.sub(lambda entry: f"### {names.get(entry[1], label(entry[1]))} {{#{entry[1]}}}\n{entry[2]}", _text())
    return SafeString(markdown(text if with_links else _LINK.sub(r"\1", text), extensions=["attr_list"]))


@cache
def advice_on(kind: AlertKind) -> SafeString:
    """Without its links, which not every reader may follow."""
    return SafeString(markdown(_LINK.sub(r"\1", dict(_ENTRY.findall(_text()))[kind])))


def _text() -> str:
    return Path(__file__).with_name("playbook.md").read_text("utf-8")
