import asyncio
import socket
import threading
from contextlib import contextmanager

from partners.sandbox.server import serving
from project.running.supervisor import address_of


@contextmanager
def sandbox_of(twins, opened=None):
    """Serves them from a thread, and gives the address."""
    listener, stop = socket.create_server(("127.0.0.1", 0)), threading.Event()

    async def serve():
        async with serving(listener, twins, opened):
            await asyncio.to_thread(stop.wait)

    address, thread = address_of(listener), threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield address
    finally:
        stop.set()
        thread.join()
