import json
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from partners.adapters.base import Adapter
from partners.adapters.registry import ADAPTERS
from partners.management.inputs import read_bytes
from partners.models import Partner
from partners.profiles import adapter_of
from partners.readings import CallKind
from partners.rules import Response
from partners.xml_trees import decode_reply


class Command(BaseCommand):
    help = "Reads a reply body with an adapter's stock rules, and prints its verdict and error code."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("adapter", choices=list(ADAPTERS))
        parser.add_argument("--to", required=True, choices=[kind.value for kind in CallKind])
        parser.add_argument("--status", required=True, type=int, help="the HTTP status")
        parser.add_argument("--partner", metavar="SLUG", help="read it with this partner's options and own rules too")
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, adapter: str, to: str, status: int, file: Path, **options: Any) -> None:
        if not 100 <= status <= 599:
            raise CommandError("--status: Give an HTTP status from 100 to 599.")
        response = Response(status, decode_reply(read_bytes(file)))
        reading = _reader(adapter, options["partner"]).read(CallKind(to), response)
        self.stdout.write(json.dumps({"verdict": reading.verdict, "code": reading.code, "rule": reading.rule or None}))


def _reader(adapter: str, slug: str | None) -> Adapter:
    if slug is None:
        return ADAPTERS[adapter]
    if partner := Partner.objects.filter(slug=slug, adapter=adapter).first():
        return adapter_of(partner)
    raise CommandError(f"--partner: No partner has the slug {slug} and the adapter {adapter}.")
