"""What a command costs, from its start to its end."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.sending import peak_megabytes
from project.devtools.harness import Product


class CommandCost(NamedTuple):
    seconds: float
    megabytes: int
    printed: str


def cost_of(product: Product, *arguments: object) -> CommandCost:
    command, began = [*product.program, *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, env=product.environment, stdout=out, stderr=errors) as process:
            megabytes = 0
            while process.poll() is None:  # its `ru_maxrss` would count this process's memory too
                megabytes = peak_megabytes(process.pid) or megabytes
                time.sleep(0.02)
        seconds = time.perf_counter() - began
        for file in (out, errors):
            file.seek(0)
        if process.returncode:
            raise RuntimeError(errors.read())
        print(f"{' '.join(Path(str(each)).name for each in arguments)}: {seconds:.1f} s, {megabytes} MB")
        return CommandCost(seconds, megabytes, out.read())
