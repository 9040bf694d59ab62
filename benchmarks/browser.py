"""A signed-in user over plain HTTP, and timing what they ask for."""

import statistics
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.cookiejar import CookieJar

from benchmarks.filling import PASSWORD
from project.devtools.harness import wait_for

REQUESTS = 20


class Browser:
    def __init__(self, address: str, username: str) -> None:
        self.address, self._cookies, self.path = address, CookieJar(), ""
        handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self._cookies)]
        self._opener = urllib.request.build_opener(*handlers)
        self.get("/login/")
        self.post("/login/", username=username, password=PASSWORD)

    def get(self, path: str, data: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
        with self._opener.open(urllib.request.Request(self.address + path, data, headers or {})) as response:
            self.path = response.url.removeprefix(self.address)
            return bytes(response.read())

    def post(self, path: str, upload: str | None = None, **fields: str) -> None:
        parts = [(f'name="{name}"', value) for name, value in fields.items()]
        parts += [('name="file"; filename="answers.csv"', upload)] if upload else []
        body = "".join(f"--part\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n" for name, value in parts)
        token = next(cookie.value or "" for cookie in self._cookies if cookie.name == "csrftoken")
        headers = {"X-CSRFToken": token, "Content-Type": "multipart/form-data; boundary=part"}
        self.get(path, f"{body}--part--\r\n".encode(), headers)

    def wait_until_idle(self, path: str) -> str:
        wait_for(lambda: b"<progress" not in self.get(path), 600, 0.7)  # as often as the page asks
        return self.get(path).decode()


def milliseconds(work: Callable[[], object], times: int = REQUESTS) -> tuple[float, float]:
    """The 95th percentile and the median."""
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append(1000 * (time.perf_counter() - began))
    return statistics.quantiles(taken, n=20, method="inclusive")[-1], statistics.median(taken)


def time_screens(browser: Browser, named_paths: dict[str, list[str]], is_verbose: bool) -> float:
    """Returns the worst 95th percentile."""
    print(f"The slowest address of each kind, over {REQUESTS} requests:")
    worst = 0.0
    for name, paths in named_paths.items():
        results = [(*milliseconds(partial(browser.get, path)), path) for path in paths]
        worst = max(worst, max(results)[0])
        for p95, median, path in results if is_verbose else [max(results)]:
            print(f"  {name}: median {median:.0f} ms, p95 {p95:.0f} ms ({path})")
    return worst


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"  {name}: {time.perf_counter() - began:.2f} s")
