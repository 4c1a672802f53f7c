"""Measures how `kreduce check` grows with a launch, from `lens` at a tenth of 1080p to ten times.

    python benchmarks/large_launches.py OUT [--times N ...] [FLAG ...]

The flags go to kreduce, as --also does for a second driver. "MB" is the controller's peak, and
"beyond" is that without three copies of the data: the input, the expected and the actual output.
"""

import argparse
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import tomli_w

LENS = Path(__file__).parent / "large/lens"
_COPIES = 3
# It tells its own peak, without that of its workers.
_KREDUCE = """import resource, sys
from kreduce.cli.main import run
status = run(sys.argv[1:])
print(status, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"""


def write_lens(folder: Path, times: float) -> tuple[int, int]:
    """Writes `lens` with so many times its rows. Returns its work-items and its bytes."""
    launch = tomllib.loads((LENS / "kernel.toml").read_text())
    arguments = launch["args"]
    for name in ("rows", "centre_y"):
        arguments[name]["value"] = round(arguments[name]["value"] * times)
    rows = arguments["rows"]["value"]
    for name in ("src", "dst"):
        arguments[name]["count"] = rows * arguments[f"{name}_step"]["value"]
    launch["global"][1] = -(-rows // launch["local"][1]) * launch["local"][1]
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(LENS / "kernel.cl", folder)
    (folder / "kernel.toml").write_text(tomli_w.dumps(launch))
    data = arguments["src"]["count"] + 4 * arguments["dst"]["count"]
    return launch["global"][0] * launch["global"][1], data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("out", type=Path)
    parser.add_argument("--times", type=float, nargs="+", default=[0.1, 1, 10])
    arguments, flags = parser.parse_known_args()
    print("| work-items | data, MB | exit | seconds | MB | beyond |\n" + "|---" * 6 + "|")
    for times in arguments.times:
        folder = arguments.out / str(times)
        items, data = write_lens(folder, times)
        began = time.monotonic()
        command = [sys.executable, "-c", _KREDUCE, "check", str(folder / "kernel.cl"), *flags]
        said = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
        status, peak = map(int, said.split()[-2:])
        print(
            f"| {items:,} | {data / 1e6:.0f} | {status} | {time.monotonic() - began:.0f} "
            f"| {peak / 1e6:.0f} | {(peak - _COPIES * data) / 1e6:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
