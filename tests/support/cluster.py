"""A migrated PostgreSQL cluster that is made once and copied, since making one costs more than most tests."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import django

from project.devtools.harness import CHECKOUT, Product
from project.home import locked
from project.running import servers

KEPT_SECONDS = 24 * 3600  # after its last use

# The migrations alone. The roles and the installation's identity are left to each copy's first `migrate`.
MIGRATE = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
executor = MigrationExecutor(connection)
executor.migrate(executor.loader.graph.leaf_nodes())
"""


def migrated_product(home, **environment):
    """For a test that is not about the first start."""
    product = Product(home, **environment)
    copy_cluster(product.home)
    return product


def copy_cluster(home):
    subprocess.run(["cp", "-a", _template_cluster(), home], check=True)  # which keeps the files' owner


def _template_cluster():
    cache = Path(tempfile.gettempdir(), f"payoutdesk-test-clusters-{os.geteuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    assert cache.lstat().st_uid == os.geteuid(), f"{cache} belongs to another user. Remove it."
    template = cache / _fingerprint()
    with locked(cache / f"{template.name}.lock"):
        if not (template / "postgres").exists():
            _make(template)
        template.touch()
    return template / "postgres"


def _make(template):
    for old in template.parent.glob("*/"):
        if old.stat().st_mtime < time.time() - KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=template.parent) as draft:
        Product(Path(draft)).must_run("shell", "--no-imports", "--command", MIGRATE)
        template.mkdir(exist_ok=True)
        Path(draft, "postgres").rename(template / "postgres")


def _fingerprint():
    """Of all that shapes the cluster."""
    migrations = sorted(CHECKOUT.glob("[!.]*/migrations/*.*"))
    files = [*migrations, CHECKOUT / "requirements.txt", CHECKOUT / "project/settings.py", Path(servers.__file__)]
    shape = [django.__version__, servers.postgres_program("initdb"), MIGRATE]
    shape += [(file.name, file.read_bytes()) for file in files]
    return hashlib.sha256(repr(shape).encode()).hexdigest()[:16]
