import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

STEPS = [
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports"],
    ["pytest", "--quiet", "--numprocesses=3", "--dist=worksteal"],  # many tests wait on other processes
]


class Command(BaseCommand):
    help = "Runs lint, types and all tests."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs="*", metavar="TEST", help="run only these tests, as pytest names them")

    def handle(self, *args: str, **options: Any) -> None:
        checkout = settings.PROJECT_DIR.parent
        if not (checkout / "tests" / "conftest.py").exists():
            raise CommandError("The tests come with the source. Run ./run test in a checkout.")
        with tempfile.TemporaryDirectory() as scratch:
            environment = {**os.environ, "PAYOUTDESK_HOME": scratch}
            del environment["DJANGO_SETTINGS_MODULE"]
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start many processes
            for program, *arguments in [["pytest", *args]] if args else STEPS:
                self.stderr.write(" ".join([program, *arguments]), str)
                command = [str(Path(sys.executable).with_name(program)), *arguments]
                if subprocess.run(command, cwd=checkout, env=environment).returncode:
                    raise CommandError(f"{program} failed.")
