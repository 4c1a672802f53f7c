"""What capture costs a program: its time and disk use over 10,000 launches.

    python benchmarks/capture_cost.py OUT [--launches N]

The program is tests/application.c. Each launch changes its buffer, so all data is new.
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

APPLICATION = Path(__file__).parent.parent / "tests/application.c"


def disk_use(folder: Path) -> int:
    blocks = {}
    with suppress(OSError):
        for path in folder.rglob("*"):
            with suppress(OSError):
                blocks[path.stat().st_ino] = path.stat().st_blocks
    return 512 * sum(blocks.values())


def measured(command: list[str], folder: Path) -> tuple[float, int, bytes]:
    """Seconds, the most bytes in the folder, and the output."""
    shutil.rmtree(folder, ignore_errors=True)
    began = time.monotonic()
    most = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.5)[0]
                break
            most = max(most, disk_use(folder))
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.monotonic() - began, most, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--launches", type=int, default=10_000)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    program = arguments.out / "program"
    folder = arguments.out / "case"
    count = arguments.launches
    subprocess.run(["cc", "-w", APPLICATION, "-lOpenCL", "-pthread", "-o", program], check=True)
    capture = [sys.executable, "-m", "kreduce", "capture", "--no-replay", "-o", str(folder)]
    print(
        f"| buffer | flags | alone, s | captured, s | added ms a launch | most MB |\n{'|---' * 6}|"
    )
    for size, flags in ((32, []), (10**6, []), (10**6, ["--launch-number", str(count)])):
        command = [str(program), "many", str(count), str(size)]
        *_, (alone, _, plain) = (measured(command, folder) for _ in range(2))  # with a warm cache
        seconds, most, output = measured([*capture, *flags, "--", *command], folder)
        if output != plain:
            raise SystemExit("capture has changed the program's output")
        cells = alone, seconds, 1000 * (seconds - alone) / count, most / 1e6
        print(
            f"| {size:,} B | {' '.join(flags)} | {' | '.join(f'{c:.1f}' for c in cells)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
