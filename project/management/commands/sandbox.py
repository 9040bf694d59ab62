import asyncio
from contextlib import suppress
from typing import Any

import uvloop
from django.core.management import BaseCommand, CommandParser

from partners.sandbox.server import serving
from project.running.supervisor import address_of, allow_many_sockets, listen


class Command(BaseCommand):
    help = "Runs stand-in vendors on 127.0.0.1. They keep their books in memory, and misbehave on request."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8100)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        allow_many_sockets()
        listener = listen(port)

        async def serve() -> None:
            async with serving(listener):
                self.stdout.write(f"The sandbox is running at {address_of(listener)}")
                self.stdout.flush()
                await asyncio.Event().wait()

        with suppress(KeyboardInterrupt):  # the usual way to stop it
            uvloop.run(serve())
