import pytest

from partners.models import Partner


@pytest.fixture
def partners(db):
    for slug, name in (("main", "MTN Zambia"), ("other", "Airtel")):
        Partner.objects.create(slug=slug, name=name, adapter="none")
