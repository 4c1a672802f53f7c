"""Time and memory of reading input at 1x and 10x, and of refusing what is past the limits.

    python benchmarks/scaling.py

Each row is a fresh process that reads, preprocesses, parses and formats a source and reads its
launch file, as every command does before it runs anything.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

READ = """
import sys
from pathlib import Path
from kreduce.errors import InputError
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.syntax.formatter import format_source
try:
    inputs = Inputs.read(Settings(Path(sys.argv[1])))
    program = inputs.program(None)
    inputs.launch_file.launch(program, program.kernels["k"])
    format_source(program)
except InputError:
    sys.exit(2)
"""
STATEMENT = "out[index] = out[index] * 31 + (offset >> 2);\n"  # 37 bytes without its spaces


def kernel(body: str, head: str = "") -> str:
    return f"{head}\nkernel void k(global int *out) {{ int index = 0, offset = 1;\n{body} }}"


def doubling(parameters: str) -> str:
    levels = (
        f"#define M{i + 1}{parameters} M{i}{parameters} M{i}{parameters}\n" for i in range(40)
    )
    return f"#define M0{parameters} index++;\n{''.join(levels)}"


INPUTS = {  # the source, and the elements of its buffer
    "source, 0.2 MB": (kernel(STATEMENT * 5_300), 1),
    "source, 2 MB": (kernel(STATEMENT * 53_000), 1),
    "data, 100 MB": (kernel(""), 25_000_000),
    "data, 1 GB": (kernel(""), 250_000_000),
    "nesting, 25": (kernel(f"index = {'(' * 24}1{')' * 24};" * 100), 1),
    "nesting, 250": (kernel(f"index = {'(' * 249}1{')' * 249};" * 100), 1),
    "source, 3 MB": (kernel(STATEMENT * 80_000), 1),
    "3 MB in a conditional": (kernel(f"#if 1\n{STATEMENT * 80_000}#endif\n"), 1),
    "3 MB from many macro uses": (
        kernel("S(1)\n" * 800, f"#define S(x) {STATEMENT[:-1] * 100}"),
        1,
    ),
    "data, 4 GB": (kernel(""), 1_000_000_000),
    "nesting, 100,000": (kernel("(" * 100_000), 1),
    "a macro of 2^40 tokens": (kernel("M40", doubling("")), 1),
    "the same with arguments": (kernel("M40(1)", doubling("(x)")), 1),
    "a macro that doubles its argument": (
        kernel("D(" * 40 + "1" + ")" * 40, "#define D(x) x x"),
        1,
    ),
    "a file that includes itself": ('#include "k.cl"', 1),
}


def main() -> None:
    print("| input | outcome | seconds | peak MB |\n|---|---|---|---|")
    for name, (source, count) in INPUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "k.cl")
            path.write_text(source)
            path.with_suffix(".toml").write_text(f"global = [1]\nargs.out.count = {count}")
            started = time.monotonic()
            _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-c", READ, path]).pid, 0)
            seconds = time.monotonic() - started
        outcome = {0: "read", 2: "refused"}.get(os.waitstatus_to_exitcode(status), "FAILED")
        print(f"| {name} | {outcome} | {seconds:.1f} | {usage.ru_maxrss / 1000:.0f} |", flush=True)


if __name__ == "__main__":
    main()
