"""The credentials, and the four ways of presenting them."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from partners.adapters.base import Credentials, Setting, basic_authorisation
from partners.adapters.generic.templates import CONTENT_TYPES
from partners.http import Request

Options = Mapping[str, str]


def _further(name: str, label: str, *, secret: bool = True) -> Setting:
    help_text = f"Only where a request needs it, as {{{{credentials.{name}}}}}."
    return Setting(name, label, help_text, required=False, secret=secret, names_account=not secret)


FURTHER = (
    _further("account_id", "Merchant or account id", secret=False),
    _further("secret_1", "Further secret 1"),
    _further("secret_2", "Further secret 2"),
)
CREDENTIALS = (
    Setting("token", "Bearer token", only_if={"auth": ["bearer"]}),
    Setting("username", "User name", names_account=True, only_if={"auth": ["basic"]}),
    Setting("password", "Password", "Empty if a key is the user name.", required=False, only_if={"auth": ["basic"]}),
    Setting("api_key", "Key", "The header's whole value.", only_if={"auth": ["header"]}),
    Setting("client_id", "Client id", secret=False, names_account=True, only_if={"auth": ["oauth2"]}),
    Setting("client_secret", "Client secret", only_if={"auth": ["oauth2"]}),
    Setting("callback_secret", "Secret that signs callbacks", only_if={"signature": ["hmac"]}),
    *FURTHER,
)


def authorisation(options: Options, credentials: Credentials, token: str) -> dict[str, str]:
    match options["auth"]:
        case "header":
            return {options["auth_header"]: credentials["api_key"]}
        case "basic":
            return {"Authorization": basic_authorisation(credentials["username"], credentials.get("password", ""))}
        case "oauth2":
            return {"Authorization": f"Bearer {token}"}
    return {"Authorization": f"Bearer {credentials['token']}"}


def token_request(options: Options, credentials: Credentials, headers: Mapping[str, str]) -> Request:
    path, scope = options["token_path"], options["token_scope"]
    grant = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    client = {name: credentials[name] for name in ("client_id", "client_secret")}
    match options["token_client_auth"]:
        case "json":
            return Request("POST", path, headers, grant | client)
        case "form":
            grant |= client
        case _:
            headers = {**headers, "Authorization": basic_authorisation(*client.values())}
    body = urlencode(grant, quote_via=quote).encode()
    return Request("POST", path, {**headers, "Content-Type": CONTENT_TYPES["form"]}, body=body)
