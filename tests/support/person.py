"""A signed-in user, without a browser."""

import csv
import io
from http import HTTPStatus

from django.contrib.messages.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import HttpResponse
from django.test import Client

from payouts import models, store
from payouts.review.bulk import NEXT_STATE, advance_bulk_actions

GROUNDS = {"reason": "Asked them", "evidence": "Their e-mail"}


def finish_bulk_actions():
    while models.BulkAction.objects.filter(state__in=NEXT_STATE).exists():
        advance_bulk_actions()


class Person(Client):
    def __init__(self, user):
        super().__init__()
        self.user = user
        self.force_login(user)

    def submit(self, path, **fields):
        """Returns what the page then says. One that it is sent on to is not drawn, if it has been left messages."""
        response = self.post(path, fields)
        if response.status_code == HTTPStatus.FOUND:
            if said := self._take_messages(response):
                return said
            response = self.get(response.url, follow=True)
        errors = [error for errors in getattr(response.context.get("form"), "errors", {}).values() for error in errors]
        return " ".join([*map(str, response.context["messages"]), *errors])

    def _take_messages(self, response):
        """As the next page would."""
        request, page = response.wsgi_request, HttpResponse()
        request.COOKIES = {name: cookie.value for name, cookie in self.cookies.items()}
        messages = default_storage(request)
        said = " ".join(map(str, messages))
        messages.update(page)
        self.cookies.update(page.cookies)
        if request.session.modified:  # it holds those that are too long for the cookie
            request.session.save()
        return said

    def press(self, payout_id, action, **fields):
        payout = store.get(payout_id)
        seen = {"seen": payout.version_token, "decision": payout.control.decision.id if payout.control.decision else ""}
        return self.submit(f"/payouts/{payout_id}/{action}/", **seen | fields)

    def offered(self, payout_id):
        return set(self.get(f"/payouts/{payout_id}/").context["offered"])

    def listed(self, path, **query):
        page = self.get(path, {"view": "payouts", **query}).context["page"]
        return [payout.reference for payout in page.rows]

    def table(self, path, **query):
        text = b"".join(self.get(path, query).streaming_content).decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text, newline="")))

    def preview(self, path, **fields):
        """Returns the bulk action's address."""
        address = self.post(path, fields).url
        finish_bulk_actions()
        return address

    def upload(self, content, name="answers.csv", partner="main"):
        file = SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)
        return self.preview("/answers/", partner=partner, file=file)

    def go_on(self, bulk, step, **fields):
        said = self.submit(f"{bulk}{step}/", **fields)
        finish_bulk_actions()
        return said

    def results(self, bulk):
        return [(row["Result"], row["Cause"]) for row in self.table(f"{bulk}export.csv")]
