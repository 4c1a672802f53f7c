"""Holds kreduce's pace on a device against the driver's own, on benchmarks/gpu.

    python benchmarks/throughput.py OUT [FLAG ...]

The flags go to kreduce, and the device is the first of the first platform that is not Oclgrind. It
reduces under two oracles that launch nothing: a pattern in the binary, and a real build error of
NVIDIA's compiler. The driver's own pace is that of building the original and the result in a
plain loop, with no cache.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import pyopencl as cl

from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings

CASE = Path(__file__).parent / "gpu"
_REPEATS = 15
_ORACLES = {
    "binary": ["--oracle", "binary", "--match", r"ex2\.approx"],
    "compile": ["--oracle", "compile"],
}


def bare_seconds(kernel: Path) -> float:
    platform = next(each for each in cl.get_platforms() if each.name != "Oclgrind")
    context = cl.Context(platform.get_devices()[:1])
    inputs = Inputs.read(Settings(kernel))
    times = []
    function = next(iter(inputs.program(None).kernels.values()))
    for _ in range(_REPEATS):
        began = time.perf_counter()
        name = f"k{time.time_ns()}"  # which no cache knows
        built = cl._cl._Program(context, f"#define {function.name} {name}\n{inputs.text}")
        with suppress(cl.Error):
            built._build(" ".join(inputs.options).encode())
        times.append(time.perf_counter() - began)
    return median(times)


def measure(folder: Path, oracle: str, flags: list[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    kernel = shutil.copytree(CASE, folder) / "kernel.cl"
    output = folder / "kernel.reduced"
    if oracle == "compile":
        used = "Filter f = {2, {seed, 1, 2, 3}}; brightness[at] = gain(&f) +"
        source = kernel.read_text().replace("brightness[at] =", used)
        kernel.write_text((CASE / "refused.cl").read_text() + source)
    command = [sys.executable, "-m", "kreduce", str(kernel), *_ORACLES[oracle], *flags]
    with (folder / "log.txt").open("w") as log:
        subprocess.run(command, stdout=log, stderr=log, check=True)
    result = json.loads((output / "result.json").read_text())
    search = result["search"]
    bare = [bare_seconds(each) for each in (kernel, output / "kernel.cl")]
    cells = (
        oracle,
        "{before} to {after}".format(**result["tokens"]),
        f"{result['seconds']:.0f}",
        f"{result['runs']['tested'] / search['seconds']:.1f}",
        f"{1000 * search['seconds'] / search['device_runs']:.0f}",
        f"{1000 * search['driver_seconds'] / search['device_runs']:.0f}",
        " and ".join(f"{1000 * each:.0f}" for each in bare),
        "verified" if result["repro"]["verified"] else result["repro"]["text"],
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    titles = "oracle, tokens, seconds, candidates a second, ms a run, in the driver, bare, repro.c"
    print(f"| {titles.replace(',', ' |')} |\n{'|---' * 8}|")
    for oracle in _ORACLES:
        measure(Path(sys.argv[1]) / oracle, oracle, sys.argv[2:])


if __name__ == "__main__":
    main()
