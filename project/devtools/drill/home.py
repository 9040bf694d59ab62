"""The drill's own home. This runs before Django reads its settings."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from project.devtools.harness import INHERITED_SETTINGS

FINDINGS = "findings.txt"
LOG = "product.log"


@contextmanager
def throwaway_home() -> Iterator[None]:
    """No setting of a real installation reaches it. It is kept only if it holds findings."""
    for name in list(filter(INHERITED_SETTINGS.fullmatch, os.environ)):
        del os.environ[name]
    folder = Path(tempfile.mkdtemp(prefix="payoutdesk-drill-"))
    os.environ.update(
        PAYOUTDESK_HOME=str(folder), PAYOUTDESK_LOG_LEVEL="error", DJANGO_SETTINGS_MODULE="project.settings"
    )
    try:
        yield
    finally:
        if not (folder / FINDINGS).exists():
            shutil.rmtree(folder)
