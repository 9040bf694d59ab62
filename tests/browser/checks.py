"""What fails any browser test: a script error, a fault of layout such as sideways scroll, or a refused link."""

import json
from collections import defaultdict
from pathlib import Path

from django.contrib.auth.models import User

from tests.support.links import may_open

_OFFERED = "offered "


class PageChecks:
    def __init__(self):
        self._faults = []
        self._offered = defaultdict(dict)  # by user and link, the page that offers it

    def watch(self, context):
        context.add_init_script(path=Path(__file__).with_suffix(".js"))
        context.on("console", self._hear)
        context.on("weberror", lambda error: self._faults.append((error.page.url, error.error.message)))
        return context

    def _hear(self, message):
        if message.type == "error":
            self._faults.append((message.page.url, message.text))
        elif message.text.startswith(_OFFERED):
            username, links = json.loads(message.text.removeprefix(_OFFERED))
            self._offered[username] |= dict.fromkeys(links, message.page.url)

    def check_links(self):
        for user in User.objects.filter(username__in=list(self._offered)):
            for link, page in self._offered.pop(user.username).items():
                if not may_open(user, link):
                    self._faults.append((page, f"{user} cannot open {link}"))

    def take_faults(self):
        """Each is a page's address, and what is wrong there."""
        faults, self._faults = list(dict.fromkeys(self._faults)), []
        return faults
