import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import available_timezones

import django_stubs_ext
import environ
from csp.constants import SELF, UNSAFE_INLINE

from project.home import APP_USER, OWNER_USER, home, private_database_url, secret, socket_folder

django_stubs_ext.monkeypatch()  # lets Django's generic classes take their type arguments at run time

PROJECT_DIR = Path(__file__).resolve().parent

SECRET_KEY = secret("secret_key", 48)
# The first encrypts. The others only decrypt, while a key is being rotated.
ENCRYPTION_KEY, *OTHER_ENCRYPTION_KEYS = [key.strip() for key in secret("encryption_key").split(",")]
if not all(re.fullmatch(r"[-\w+/]{43}=", key, re.ASCII) for key in (ENCRYPTION_KEY, *OTHER_ENCRYPTION_KEYS)):
    raise SystemExit("PAYOUTDESK_ENCRYPTION_KEY: Give 32 random bytes in base64, as `openssl rand -base64 32` prints.")

PUBLIC_URL = (os.environ.get("PAYOUTDESK_URL") or "http://127.0.0.1:8000").rstrip("/")
_public = urlsplit(PUBLIC_URL)
if _public.scheme not in ("http", "https") or not _public.hostname or _public.path:
    raise SystemExit("PAYOUTDESK_URL: Give an address with no path, such as https://payouts.example.com.")
ALLOWED_HOSTS = [
    "127.0.0.1",
    "[::1]",
    "localhost",
    f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname,
]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if _public.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")  # we speak no TLS, so there is a proxy
    SECURE_SSL_HOST = _public.netloc
    # Programs on this machine may use loopback. A redirect would come after their key, and turn a POST into a GET.
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$", "^api/v1/", "^callbacks/"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # Browsers' preload list takes only whole domains, and is slow to leave. That is for the domain's owner to choose.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

_proxies = os.environ.get("PAYOUTDESK_PROXIES") or "0"
if not re.fullmatch("[0-9]", _proxies):
    raise SystemExit("PAYOUTDESK_PROXIES: Give the number of proxies that add to X-Forwarded-For, such as 1.")
PROXIES = int(_proxies)

_oidc = {
    name: os.environ.get(f"PAYOUTDESK_OIDC_{name}", "").strip() for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")
}
if any(_oidc.values()) and (_missing := [name for name, value in _oidc.items() if not value]):
    raise SystemExit(f"PAYOUTDESK_OIDC_{_missing[0]}: Single sign-on needs the issuer, the client's id and its secret.")
OIDC_ISSUER, OIDC_CLIENT_ID, OIDC_CLIENT_SECRET = (
    _oidc["ISSUER"].rstrip("/"),
    _oidc["CLIENT_ID"],
    _oidc["CLIENT_SECRET"],
)
_ISSUER = r"(https://[^/?#@\s]+|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)(/(?!.*\.well-known)[^?#\s]*)?"
if OIDC_ISSUER and not re.fullmatch(_ISSUER, OIDC_ISSUER):
    raise SystemExit(
        "PAYOUTDESK_OIDC_ISSUER: Give an HTTPS address, or HTTP on loopback, without /.well-known/openid-configuration."
    )
OIDC_GROUPS_CLAIM = os.environ.get("PAYOUTDESK_OIDC_GROUPS_CLAIM") or "groups"
OIDC_SCOPES = os.environ.get("PAYOUTDESK_OIDC_SCOPES", "").strip()
if OIDC_SCOPES and "openid" not in OIDC_SCOPES.split():
    raise SystemExit("PAYOUTDESK_OIDC_SCOPES: Give scopes with spaces between, openid among them.")

_private_user = APP_USER if os.environ.get("PAYOUTDESK_IS_PART") else OWNER_USER
_database_url = os.environ.get("DATABASE_URL") or private_database_url(_private_user)
if not _database_url.startswith(("postgres://", "postgresql://")):
    raise SystemExit("DATABASE_URL: Give a PostgreSQL address, such as postgres://user:password@host/payoutdesk.")
PRIVATE_DATABASE_HOME = None if os.environ.get("DATABASE_URL") else home()
_database = environ.Env.db_url_config(_database_url)
DATABASES = {
    "default": {
        **_database,
        "CONN_MAX_AGE": None,  # a connection that is given up may not be had again, if the server has run out
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {"connect_timeout": 5, "tcp_user_timeout": 15_000, **_database.get("OPTIONS", {})},
    }
}

# With Redis down, a request must still be answered soon.
_redis = os.environ.get("REDIS_URL") or f"unix://{socket_folder()}/redis.sock"
if not _redis.startswith(("redis://", "rediss://", "unix://")):
    raise SystemExit("REDIS_URL: Give a Redis address, such as redis://:password@host:6379/0.")
REDIS_URL = f"{_redis}{'&' if '?' in _redis else '?'}socket_timeout=1&socket_connect_timeout=1"
RQ_QUEUES = {
    name: {"URL": REDIS_URL, "SERIALIZER": "rq.serializers.JSONSerializer"}
    for name in ("calls", "chores", "monitor", "statements", "webhooks")
}
RQ_SHOW_ADMIN_LINK = False  # that dashboard would let any staff user empty a queue

INSTALLED_APPS = [
    "project",
    "project.admin_config.LazyAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_cotton",
    "django_filters",
    "django_htmx",
    "django_rq",
    "partners",
    "payouts",  # last, since its roles need every other app's permissions
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "project.logs.trace_requests",
    "project.middleware.refuse_long_queries",
    "project.middleware.DatabaseOutageMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "project.middleware.use_viewers_time_zone",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "project.signin.session_check.check_session",
    "project.middleware.refuse_large_bodies",
    "payouts.audit.log.name_admin_users",
]
ROOT_URLCONF = "project.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside this package.
        "DIRS": [next(path for path in (PROJECT_DIR / "templates", PROJECT_DIR.parent / "templates") if path.is_dir())],
        "APP_DIRS": True,
        "OPTIONS": {
            # Nearly every template uses these, so none loads them.
            "builtins": [
                "payouts.templatetags.desk",
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
COTTON_DIR = "components"
COTTON_ISOLATE_BY_DEFAULT = True  # a component sees what it is given, and `request`, `user` and `perms`
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = os.environ.get("PAYOUTDESK_TIME_ZONE") or "UTC"
if TIME_ZONE != "UTC" and TIME_ZONE not in available_timezones():
    raise SystemExit("PAYOUTDESK_TIME_ZONE: Give a zone's IANA name, such as Africa/Nairobi.")
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = 10 * 1024 * 1024
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000  # a partner's form has a dozen for each tariff

SESSION_COOKIE_AGE = 12 * 3600  # a shift
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
# The strictest policy that plotly runs under.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {"default-src": [SELF], "style-src": [SELF, UNSAFE_INLINE], "img-src": [SELF, "data:", "blob:"]}
}


def _folder_of(package: str) -> Path:
    """Without importing it, which every worker and command would pay for."""
    spec = find_spec(package)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(package)
    return Path(spec.origin).parent


# Served straight from the packages, so that there is no build step.
STATIC_URL = "/static/"
STATICFILES_DIRS = [
    ("plotly", _folder_of("plotly") / "package_data"),
    ("ninja", _folder_of("ninja") / "static/ninja"),  # its copy of Swagger UI
]
WHITENOISE_USE_FINDERS = True

APPRISE_STORAGE = str(home() / "apprise")

HOME_FOLDER = home()
SOURCE_FOLDERS = [Path(each) for each in os.environ.get("PAYOUTDESK_SOURCE_FOLDERS", "").split(os.pathsep) if each]
if not all(each.is_absolute() and each.name for each in SOURCE_FOLDERS):
    raise SystemExit("PAYOUTDESK_SOURCE_FOLDERS: Give folders' whole paths, such as /var/drop:/mnt/bank.")

_log_level = (os.environ.get("PAYOUTDESK_LOG_LEVEL") or "info").upper()
if _log_level not in ("DEBUG", "INFO", "WARNING", "ERROR"):
    raise SystemExit("PAYOUTDESK_LOG_LEVEL: Give debug, info, warning or error.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "project.logs.formatter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "json"},
        "nowhere": {"class": "logging.NullHandler"},
    },
    # Libraries' lower levels quote requests, credentials and all.
    "root": {"handlers": ["stderr"], "level": "ERROR" if _log_level == "ERROR" else "WARNING"},
    "loggers": {
        **{name: {"level": _log_level} for name in ("project", "payouts", "partners")},
        "django": {"handlers": [], "level": "ERROR"},
        # It may quote a channel's address. Its level lets a failed e-mail say why.
        "apprise": {"handlers": ["nowhere"], "propagate": False, "level": "DEBUG"},
        "paramiko": {"handlers": ["nowhere"], "propagate": False},  # a source's page says what went wrong
    },
}
