"""Records which candidates the search tries under a stub oracle, to compare two versions of it.

    python benchmarks/sequences.py OUT [NAME ...]

The stub is a --script that wants one word to stay in the kernel. Each case has its launch file,
so the real Oclgrind validates its candidates. A change that should not alter the search must
leave the printed digests as they were; `diff -r` on two OUT folders shows where they part.
"""

import argparse
import hashlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

CASES = Path(__file__).parent / "cases"
NEEDED_WORDS = {"bonds": "sub_sat", "dedup": "rotate", "mesh": "dot", "ripple": "sin"}


def record(name: str, out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    log = out / "candidates.txt"
    script = (
        f"cat kernel.cl kernel.toml | tr -d ' \\n' | cksum >> {shlex.quote(str(log))}; "
        f"grep -qw {NEEDED_WORDS[name]} kernel.cl"
    )
    kernel = CASES / name / "kernel.cl"
    flags = ["--script", script, "-j", "1", "-o", str(out / "reduced")]
    subprocess.run([sys.executable, "-m", "kreduce", kernel, *flags], capture_output=True)
    shutil.rmtree(out / "reduced")
    # Checkpoints come by the clock, but run only cases that have been run before.
    candidates = dict.fromkeys(log.read_text().splitlines(keepends=True))
    log.write_text("".join(candidates))
    digest = hashlib.sha256(log.read_bytes()).hexdigest()[:16]
    print(f"{name}: {len(candidates)} candidates, {digest}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a folder for each case")
    parser.add_argument("names", nargs="*", help="default: all")
    arguments = parser.parse_args()
    for name in arguments.names or NEEDED_WORDS:
        record(name, arguments.out.absolute() / name)


if __name__ == "__main__":
    main()
