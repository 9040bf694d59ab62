import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

QUICK_CHECKS = [["ruff", "check"], ["ruff", "format", "--check"]]
SLOW_CHECKS = [["mypy"], ["lint-imports"]]  # run beside the tests
COMPILE = ["pytest", "--collect-only"]  # once, or in a new checkout every worker would compile everything
ALL_TESTS = ["pytest", "--quiet", "--numprocesses=3", "--dist=worksteal"]  # many tests wait on other processes


class Command(BaseCommand):
    help = "Runs lint, types and all tests."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs="*", metavar="TEST", help="run only these tests, as pytest names them")

    def handle(self, *args: str, **options: Any) -> None:
        self.checkout = settings.PROJECT_DIR.parent
        if not (self.checkout / "tests" / "conftest.py").exists():
            raise CommandError("The tests come with the source. Run ./run test in a checkout.")
        with tempfile.TemporaryDirectory() as scratch:
            self.environment = {**os.environ, "PAYOUTDESK_HOME": scratch}
            del self.environment["DJANGO_SETTINGS_MODULE"]
            self.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start many processes
            if args:
                _demand_success([self._run(["pytest", *args])])
                return
            _demand_success([self._run(step) for step in QUICK_CHECKS])
            with ThreadPoolExecutor(1) as beside:
                checks = beside.map(self._run_aside, SLOW_CHECKS)
                self._run_aside(COMPILE)  # whatever fails here fails again below
                results = [self._run(ALL_TESTS), *checks]
            for check in results[1:]:
                self.stderr.write(f"{_name(check)}\n{check.stdout}", str)
            _demand_success(results)

    def _run(self, step: list[str]) -> subprocess.CompletedProcess[str]:
        self.stderr.write(" ".join(step), str)
        return subprocess.run(_command(step), cwd=self.checkout, env=self.environment, text=True)

    def _run_aside(self, step: list[str]) -> subprocess.CompletedProcess[str]:
        """At a low priority, since some tests are timed, and with its output kept for later."""
        output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["nice", *_command(step)], cwd=self.checkout, env=self.environment, **output)
        done.args = step
        return done


def _command(step: list[str]) -> list[str]:
    return [str(Path(sys.executable).with_name(step[0])), *step[1:]]


def _name(done: subprocess.CompletedProcess[str]) -> str:
    return Path(done.args[0]).name


def _demand_success(results: list[subprocess.CompletedProcess[str]]) -> None:
    if failed := dict.fromkeys(_name(each) for each in results if each.returncode):
        raise CommandError(f"{' and '.join(failed)} failed.")
