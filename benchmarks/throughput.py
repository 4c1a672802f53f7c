"""Holds kreduce's pace on a device against the driver's own, on benchmarks/gpu.

    python benchmarks/throughput.py OUT [FLAG ...]

The flags go to kreduce, and the device is the first of the first platform that is not Oclgrind. It
reduces under three oracles that cannot hang a GPU: a wrong result under -cl-fast-relaxed-math, a
pattern in the binary, and a build error from too much local memory. The driver's own pace is that
of building and launching the original and the result in a plain loop, with no cache.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import pyopencl as cl

from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings

CASE = Path(__file__).parent / "gpu"
_REPEATS = 15
_TILE = "__local float tile[1 << 20]; tile[at] = seed; barrier(CLK_LOCAL_MEM_FENCE);"
_ORACLES = {
    "wrong": ["--oracle", "wrong"],
    "binary": ["--oracle", "binary", "--match", r"ex2\.approx"],
    "compile": ["--oracle", "compile"],
}


def bare_seconds(kernel: Path, launches: bool) -> float:
    platform = next(each for each in cl.get_platforms() if each.name != "Oclgrind")
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    inputs = Inputs.read(Settings(kernel))
    times = []
    assert inputs.launch_file
    program = inputs.program(None)
    function = next(iter(program.kernels.values()))
    launch = inputs.launch_file.launch(program, function)
    for _ in range(_REPEATS):
        began = time.perf_counter()
        name = f"k{time.time_ns()}"  # which no cache knows
        built = cl._cl._Program(queue.context, f"#define {function.name} {name}\n{inputs.text}")
        try:
            built._build(" ".join(inputs.options).encode())
        except cl.Error:
            assert not launches
        if launches and launch:
            flags = cl.mem_flags.COPY_HOST_PTR
            runnable = cl.Kernel(built, name)
            values = [
                a.data if a.kind == "value" else cl.Buffer(queue.context, flags, hostbuf=a.data)
                for a in launch.arguments
            ]
            for index, value in enumerate(values):
                runnable.set_arg(index, value)
            cl.enqueue_nd_range_kernel(
                queue, runnable, launch.global_size, launch.local_size
            ).wait()
        times.append(time.perf_counter() - began)
    return median(times)


def measure(folder: Path, oracle: str, flags: list[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    kernel = shutil.copytree(CASE, folder) / "kernel.cl"
    output = folder / "kernel.reduced"
    if oracle == "compile":
        stores = f"{_TILE} brightness[at] = tile[at ^ 1] +"
        kernel.write_text(kernel.read_text().replace("brightness[at] =", stores))
    command = [sys.executable, "-m", "kreduce", str(kernel), *_ORACLES[oracle], *flags]
    with (folder / "log.txt").open("w") as log:
        subprocess.run(command, stdout=log, stderr=log, check=True)
    result = json.loads((output / "result.json").read_text())
    search = result["search"]
    bare = [bare_seconds(each, oracle == "wrong") for each in (kernel, output / "kernel.cl")]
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
