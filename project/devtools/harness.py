"""Drives a real installation from outside, as its users do: by commands and over HTTP.

The drill, the benchmarks and the tests share it.
"""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from project.home import INHERITED_SETTINGS

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parents[2]  # or, once installed, the folder that holds the packages
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class HttpReply(NamedTuple):
    status: int
    body: Any


def http(method: str, url: str, body: object = None, headers: dict[str, str] | None = None) -> HttpReply:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})}, method=method)
    try:
        response = _opener.open(request, timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
        return HttpReply(
            response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content
        )


def wait_for(condition: Callable[[], T | None], seconds: float = 30, every: float = 0.05) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s: {condition}")
        time.sleep(every)
    return result


class Product:
    def __init__(self, home: Path, **environment: str) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.program = [sys.executable, "-P", "-m", "project"]
        self.environment = {name: value for name, value in os.environ.items() if not INHERITED_SETTINGS.fullmatch(name)}
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
        self.environment |= {"PAYOUTDESK_HOME": str(home), "PAYOUTDESK_LOG_LEVEL": "warning", **environment}
        self.address = self.key = ""
        self.log: IO[str] | None = None  # for a running command's standard error

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self.program, *arguments], env=self.environment, capture_output=True, text=True)

    def must_run(self, *arguments: str) -> str:
        done = self.run(*arguments)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def load_partners(self, toml: str) -> None:
        (self.home / "partners.toml").write_text(toml)
        self.must_run("loadpartners", str(self.home / "partners.toml"))

    @contextmanager
    def running(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        with subprocess.Popen(
            [*self.program, *arguments], env=self.environment, stdout=subprocess.PIPE, stderr=self.log, text=True
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    @contextmanager
    def listening(self, *arguments: str) -> Iterator[tuple[subprocess.Popen[str], str]]:
        """For a command that prints its address."""
        with self.running(*arguments) as process:
            assert process.stdout
            if not (address := re.search(r"http://[0-9.:]+", process.stdout.readline())):
                raise RuntimeError(f"{arguments[0]} did not start")
            yield process, address[0]

    @contextmanager
    def serving(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        with self.listening("serve", "--port=0", *arguments) as (process, self.address):
            self.key = self.key or self.must_run("createapikey", "driver").splitlines()[-1]
            yield process

    def api(self, method: str, path: str, body: object = None) -> HttpReply:
        return http(method, f"{self.address}/api/v1{path}", body, {"Authorization": f"Bearer {self.key}"})

    def has_none(self, *states: str) -> bool:
        return not any(self.api("GET", f"/payouts?state={state}&limit=1").body["results"] for state in states)


def payout(number: int, prefix: str = "order") -> dict[str, Any]:
    recipient = {
        "name": "Amani Mfano",
        "country": "ZM",
        "method": "mobile_money",
        "account": f"+26076{number:07}",
        "provider": "mtn",
    }
    return {"reference": f"{prefix}-{number}", "amount": "250.50", "currency": "ZMW", "recipient": recipient}


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def pawapay_partner(slug: str, sandbox: str, **settings: object) -> str:
    """TOML for a partner at the sandbox."""
    settings = {"credentials": {"token": "sandbox-pawapay-token"}, **settings}
    lines = "\n".join(f"{name} = {toml(value)}" for name, value in settings.items())
    return f"""
        [[partner]]
        slug = "{slug}"
        adapter = "pawapay"
        base_url = "{sandbox}/pawapay/{slug}"
        {lines}

        [[partner.route]]
        country = "ZM"
        currency = "ZMW"
        method = "mobile_money"
        provider_code = "MTN_MOMO_ZMB"
    """
