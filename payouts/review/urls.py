from django.urls import path, register_converter

from payouts.review.queues import QUEUES, Queue
from payouts.review.views import answers, bulk, lists, sending


class QueueConverter:
    regex = "|".join(QUEUES)

    def to_python(self, name: str) -> Queue:
        return QUEUES[name]

    def to_url(self, name: str) -> str:
        return name


register_converter(QueueConverter, "queue")

urlpatterns = [
    path("search/", lists.search, name="search"),
    path("<queue:queue>/", lists.payouts, name="queue"),
    path("<queue:queue>/export.csv", lists.export, name="export"),
    path("<queue:queue>/sheet/", lists.sheet, name="sheet"),
    path("<queue:queue>/bulk/", bulk.start, name="start_bulk"),
    path("answers/", answers.upload, name="answers"),
    path("bulk/<int:bulk_id>/", bulk.show, name="bulk"),
    path("bulk/<int:bulk_id>/export.csv", bulk.export, name="bulk_export"),
    path("bulk/<int:bulk_id>/confirm/", bulk.confirm, name="confirm_bulk"),
    path("bulk/<int:bulk_id>/approve/", bulk.approve, name="approve_bulk"),
    path("bulk/<int:bulk_id>/reject/", bulk.reject, name="reject_bulk"),
    path("sending/", sending.overview, name="sending"),
    path("sending/pause/", sending.switch, {"paused": True}, name="pause"),
    path("sending/resume/", sending.switch, {"paused": False}, name="resume"),
    path("sending/<slug:slug>/pause/", sending.switch, {"paused": True}, name="pause"),
    path("sending/<slug:slug>/resume/", sending.switch, {"paused": False}, name="resume"),
    path("floats/<slug:slug>/<slug:currency>/topped-up/", sending.topped_up, name="topped_up"),
]
