from importlib.resources import files
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

FILES = {"rules": "rules.yml", "dashboard": "dashboard.json"}


class Command(BaseCommand):
    help = "Prints Prometheus's alerting rules, or the Grafana dashboard."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", choices=FILES)

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        self.stdout.write((files("project") / "monitoring" / FILES[file]).read_text(encoding="utf-8"))
