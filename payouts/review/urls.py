from django.urls import path, register_converter

from payouts.review import answer_views, bulk_views, list_views, sending
from payouts.review.queues import QUEUES, Queue


class QueueConverter:
    regex = "|".join(QUEUES)

    def to_python(self, name: str) -> Queue:
        return QUEUES[name]

    def to_url(self, name: str) -> str:
        return name


register_converter(QueueConverter, "queue")

urlpatterns = [
    path("search/", list_views.search, name="search"),
    path("<queue:queue>/", list_views.payouts, name="queue"),
    path("<queue:queue>/export.csv", list_views.export, name="export"),
    path("<queue:queue>/sheet/", list_views.sheet, name="sheet"),
    path("<queue:queue>/bulk/", bulk_views.start, name="start_bulk"),
    path("answers/", answer_views.upload_answers, name="answers"),
    path("answers/<uuid:file_id>/mapping/", answer_views.map_answers, name="map_answers"),
    path("bulk/<int:bulk_id>/", bulk_views.show, name="bulk"),
    path("bulk/<int:bulk_id>/export.csv", bulk_views.export, name="bulk_export"),
    path("bulk/<int:bulk_id>/confirm/", bulk_views.confirm, name="confirm_bulk"),
    path("bulk/<int:bulk_id>/approve/", bulk_views.approve, name="approve_bulk"),
    path("bulk/<int:bulk_id>/rows/", bulk_views.drop_row, name="drop_bulk_row"),
    path("bulk/<int:bulk_id>/discard/", bulk_views.discard, name="discard_bulk"),
    path("bulk/<int:bulk_id>/cancel/", bulk_views.cancel, name="cancel_bulk"),
    path("bulk/<int:bulk_id>/reject/", bulk_views.reject, name="reject_bulk"),
    path("sending/pause/", sending.switch, {"paused": True}, name="pause"),
    path("sending/resume/", sending.switch, {"paused": False}, name="resume"),
    path("sending/<slug:slug>/pause/", sending.switch, {"paused": True}, name="pause"),
    path("sending/<slug:slug>/resume/", sending.switch, {"paused": False}, name="resume"),
    path("floats/<slug:slug>/<slug:currency>/topped-up/", sending.topped_up, name="topped_up"),
]
