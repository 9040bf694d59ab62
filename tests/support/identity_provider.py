"""oidc-provider-mock on loopback, and a browser's way through it."""

import time
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from urllib.parse import urlsplit

import oidc_provider_mock
import requests
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from django.contrib.auth.models import Group, User
from django.test import Client
from joserfc import jwk, jwt
from oidc_provider_mock._app import OpenIDCode

from payouts import models
from tests.support.person import Person


def _fit_to_our_authlib():
    """Its last release for Python 3.11 uses names that Authlib has since changed. This only passes them on."""
    for name in ("redirect_uri", "data"):
        setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")))
    OpenIDCode.get_client_claims = lambda self, client: {"iss": self.get_jwt_config(None)["iss"]}
    OpenIDCode.resolve_client_private_key = lambda self, client: _signing_key(oidc_provider_mock._app.storage.jwk)


@cache
def _signing_key(key):
    """Importing it for each ID token would take most of these tests' time."""
    return jwk.RSAKey.import_key(key.as_dict(is_private=True))


@contextmanager
def running_provider():
    _fit_to_our_authlib()
    with oidc_provider_mock.run_server_in_thread(require_client_registration=True, require_nonce=True) as server:
        yield IdentityProvider(f"http://localhost:{server.server_port}")


class IdentityProvider:
    internals = oidc_provider_mock._app  # for a test that has it behave as another provider does

    def __init__(self, issuer):
        self.issuer = issuer

    def set_up(self, settings):
        address = f"{settings.PUBLIC_URL}/login/sso/callback/"
        client = requests.post(f"{self.issuer}/oauth2/clients", json={"redirect_uris": [address]}).json()
        settings.OIDC_ISSUER = self.issuer
        settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = client["client_id"], client["client_secret"]
        mappings = [models.GroupMapping(role=role, group=f"{role}s") for role in Group.objects.all()]
        models.GroupMapping.objects.bulk_create(mappings, ignore_conflicts=True)

    def put(self, subject, *groups, **claims):
        claims = {"preferred_username": subject, "groups": groups} | claims
        requests.put(f"{self.issuer}/users/{subject}", json=claims).raise_for_status()

    def remove(self, subject):
        requests.post(f"{self.issuer}/users/{subject}/revoke-tokens").raise_for_status()

    def id_token(self, **claims):
        """Only while it answers a request."""
        key = _signing_key(self.internals.storage.jwk)
        times = {"iat": int(time.time()), "exp": int(time.time()) + 60}
        return jwt.encode({"alg": "RS256"}, {"iss": self.issuer, **times, **claims}, key)

    def way_back(self, leaving, subject):
        """The path to which it sends the browser, once the person has signed in there."""
        back = urlsplit(requests.post(leaving.url, {"sub": subject}, allow_redirects=False).headers["Location"])
        return f"{back.path}?{back.query}"

    def sign_in(self, subject, browser=None, leaving=None):
        """Returns our answer, whose `client` is the browser."""
        browser = browser or Client()
        return browser.get(self.way_back(leaving or browser.get("/login/sso/"), subject))

    def colleague(self, subject, *groups):
        """Someone who has been confirmed."""
        self.put(subject, *groups)
        user = User.objects.create_user(subject)
        models.Identity.objects.create(user=user, issuer=self.issuer, subject=subject, is_confirmed=True)
        self.sign_in(subject, person := Person(user))
        return person
