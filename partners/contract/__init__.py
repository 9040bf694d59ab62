"""The tests that every adapter passes against its sandbox twin. They need pytest, and no database.

class TestAcme(AdapterContract):
    adapter = Acme()
    twin = AcmeTwin
"""

import os

import django
from cryptography.fernet import Fernet
from django.conf import settings

if not (settings.configured or "DJANGO_SETTINGS_MODULE" in os.environ):
    settings.configure(INSTALLED_APPS=["partners"], ENCRYPTION_KEY=Fernet.generate_key(), OTHER_ENCRYPTION_KEYS=[])
    django.setup()

from partners.contract.suite import AdapterContract

__all__ = ["AdapterContract"]
