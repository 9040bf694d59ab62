"""Talking to the identity provider by OpenID Connect. Authlib does the protocol, and checks each ID token."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from django.conf import settings

from partners.transport import is_loopback

if TYPE_CHECKING:
    from authlib.integrations.django_client import DjangoOAuth2App

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5  # a person is waiting
REST_SECONDS = 15  # after a call that got no answer, so that waiting for more cannot use up the web server's threads
SETTINGS_LAST_SECONDS = 3600  # the provider's addresses and keys
SCOPES = ("openid", "profile", "email")
SCOPES_IF_OFFERED = ("groups", "offline_access")

_REFUSALS = ("invalid_grant", "access_denied")
_silent_since: dict[str, float] = {}  # by issuer


class ProviderUnavailableError(Exception):
    """It gave no usable answer, which says nothing about the person."""


class ProviderRefusedError(Exception):
    """It no longer vouches for the person: they were removed or signed out there, or their tokens are too old."""


class Tokens(msgspec.Struct):
    """Stored, to ask about the person again."""

    access: str
    refresh: str
    first_claims: dict[str, Any]  # a later ID token must agree with these


class ProviderAccount(NamedTuple):
    subject: str  # the only claim that is unique, and that its owner cannot choose
    name: str
    email: str
    first_name: str
    last_name: str
    groups: list[str]
    tokens: Tokens


def is_set_up() -> bool:
    return bool(settings.OIDC_ISSUER)


def begin(return_address: str, *, must_sign_in_again: bool) -> tuple[str, dict[str, str]]:
    """Where to send the browser, and what `finish` needs: the state, the nonce and PKCE's verifier."""
    with _calling() as client:
        offered = client.server_metadata.get("scopes_supported") or ()
        scope = settings.OIDC_SCOPES or " ".join([*SCOPES, *(each for each in SCOPES_IF_OFFERED if each in offered)])
        prompt = {"prompt": "login"} if must_sign_in_again else {}
        kept = client.create_authorization_url(return_address, scope=scope, **prompt)
        return kept.pop("url"), kept


def finish(return_address: str, code: str, kept: Mapping[str, str]) -> ProviderAccount:
    with _calling() as client:
        reply = client.fetch_access_token(return_address, code=code, code_verifier=kept["code_verifier"])
        if not (signed := client.parse_id_token(reply, kept["nonce"])):
            raise ValueError("It sent no ID token.")
        first_claims = {name: signed[name] for name in ("iss", "sub", "aud", "nonce", "auth_time") if name in signed}
        tokens = Tokens(reply["access_token"], reply.get("refresh_token") or "", first_claims)
        more = _user_info(client, tokens)
        claims = {**more, **signed}
        if not (subject := _text(signed["sub"])) or subject != signed["sub"]:
            raise ValueError("Its ID token has no usable subject.")
    groups = _groups_in(claims)
    if groups != _groups_in(more) and groups != current_groups(tokens):  # or the first check would take their roles
        raise ProviderUnavailableError(
            "It gave us no way to read the groups again. Have it send them in UserInfo, or in refreshed ID tokens."
        )
    name, email, first_name, last_name = (
        _text(claims.get(each)) for each in ("preferred_username", "email", "given_name", "family_name")
    )
    return ProviderAccount(subject, name or email or subject, email, first_name, last_name, groups, tokens)


def current_groups(tokens: Tokens) -> list[str]:
    """It renews `tokens` in place. Store them even if it raises, since a refresh token may work only once."""
    with _calling() as client:
        if tokens.refresh:
            reply = client.fetch_access_token(grant_type="refresh_token", refresh_token=tokens.refresh)
            tokens.access, tokens.refresh = reply["access_token"], reply.get("refresh_token") or tokens.refresh
            signed = client.parse_refreshed_id_token(reply, tokens.first_claims)
            if signed and settings.OIDC_GROUPS_CLAIM in signed:
                return _groups_in(signed)
        return _groups_in(_user_info(client, tokens))


def _user_info(client: "DjangoOAuth2App", tokens: Tokens) -> Mapping[str, Any]:
    if "userinfo_endpoint" not in client.server_metadata:
        return {}
    return client.userinfo(
        token={"access_token": tokens.access, "token_type": "Bearer", "userinfo": tokens.first_claims}
    )


def _groups_in(claims: Mapping[str, Any]) -> list[str]:
    """Some providers leave the claim out for someone with no group, and give a single group as a string."""
    given = claims.get(settings.OIDC_GROUPS_CLAIM)
    return sorted({each for each in (given if isinstance(given, list) else [given]) if each and _text(each) == each})


def _text(claim: object) -> str:
    return claim[:255] if isinstance(claim, str) and claim.isprintable() else ""


@contextmanager
def _calling() -> Iterator["DjangoOAuth2App"]:
    import requests  # here, since most installations and most processes need neither
    from authlib.common.errors import AuthlibBaseError

    issuer = settings.OIDC_ISSUER
    if time.monotonic() < _silent_since.get(issuer, -REST_SECONDS) + REST_SECONDS:
        raise ProviderUnavailableError("It does not answer.")
    try:
        yield _client(issuer, settings.OIDC_CLIENT_ID, int(time.monotonic() // SETTINGS_LAST_SECONDS))
    except (AuthlibBaseError, requests.RequestException, ValueError, KeyError) as error:
        reply = error.response if isinstance(error, requests.HTTPError) else None
        status = None if reply is None else reply.status_code
        bore_a_token = reply is not None and str(reply.request.headers.get("Authorization")).startswith("Bearer")
        # Glewlwyd refuses a deleted user's refresh token with a bare 400. One for its own settings is about nobody.
        is_bare_refusal = reply is not None and reply.request.method == "POST" and status == 400
        if is_bare_refusal or (bore_a_token and status in (400, 401, 403)) or getattr(error, "error", "") in _REFUSALS:
            log.info("The identity provider refused a code or a token: %s", error)
            raise ProviderRefusedError from error
        log.warning("Single sign-on failed: %s", error)
        if isinstance(error, requests.Timeout):
            _silent_since[issuer] = time.monotonic()
        if isinstance(error, requests.RequestException):
            reason = f"It answered with HTTP {status}." if status else "It does not answer, or not over trusted HTTPS."
            raise ProviderUnavailableError(reason) from error
        raise ProviderUnavailableError(str(error)) from error


@lru_cache(maxsize=1)
def _client(issuer: str, client_id: str, period: int) -> "DjangoOAuth2App":
    """`period` only makes the cached one expire."""
    from authlib.integrations.django_client import DjangoIntegration, DjangoOAuth2App

    client = DjangoOAuth2App(
        DjangoIntegration("sso"),
        client_id=client_id,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS, "max_redirects": 0},
    )
    metadata = client.load_server_metadata()
    for name in ("authorization_endpoint", "token_endpoint", "jwks_uri", *{"userinfo_endpoint"} & metadata.keys()):
        address = urlsplit(str(metadata.get(name)))
        if address.scheme != "https" and not (address.scheme == "http" and is_loopback(address.hostname or "")):
            raise ValueError(f"Its {name} is not an HTTPS address.")
    if "client_secret_basic" not in metadata.get("token_endpoint_auth_methods_supported", ["client_secret_basic"]):
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client
