"""The product's settings, in a throwaway home."""

import atexit
import os
import shutil
import tempfile

os.environ["PAYOUTDESK_HOME"] = tempfile.mkdtemp(prefix="payoutdesk-test-")
os.environ.pop("PAYOUTDESK_URL", None)
atexit.register(shutil.rmtree, os.environ["PAYOUTDESK_HOME"], ignore_errors=True)

from project.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # so that each test client does not list every static file
