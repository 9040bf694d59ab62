from django.db import transaction

from payouts.events import feed, signing
from payouts.models import Bookmark, Endpoint


@transaction.atomic
def add(endpoint: Endpoint) -> Endpoint:
    """It gets a secret, and the events from now on."""
    signing.renew_secret(endpoint)
    endpoint.save()
    Bookmark.objects.create(endpoint=endpoint, cursor=feed.end())
    return endpoint
