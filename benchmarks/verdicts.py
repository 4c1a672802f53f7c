"""Runs `kreduce check` on small kernels whose right verdict is known, and lists the others.

    python benchmarks/verdicts.py FILE.toml [NAME ...]

verdicts.toml and probes.toml are such files. It exits 1 if a verdict is wrong, or if over a quarter
of the valid and invalid kernels are undecided. An undecided bug of a driver counts as wrong.
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import drivers

EXIT_CODES = {"valid": 0, "bug": 5, "invalid": 6}
UNDECIDED = 7
SECONDS = 180


@dataclass(frozen=True)
class Probe:
    """A kernel with its launch file, and the verdict that it must get."""

    truth: str  # a key of EXIT_CODES
    why: str
    source: str
    launch: str
    driver: str = drivers.SYSTEM

    def grade(self, code: int | None) -> str:
        if code == EXIT_CODES[self.truth]:
            return "right"
        return "undecided" if code == UNDECIDED and self.truth != "bug" else "wrong"


def load(path: Path, names: list[str]) -> dict[str, Probe]:
    try:
        probes = {name: Probe(**table) for name, table in tomllib.loads(path.read_text()).items()}
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"{path}: {error}; see benchmarks/verdicts.toml for the format")
    for name in names or probes:
        if name not in probes:
            sys.exit(f"{path}: it has no kernel {name}; choose from {', '.join(probes)}")
        if probes[name].truth not in EXIT_CODES:
            sys.exit(f"{path}: {name}: make its truth one of {', '.join(EXIT_CODES)}")
    return {name: probes[name] for name in names or probes}


def check(probe: Probe) -> tuple[int | None, str]:
    """Returns kreduce's exit code and what it has said. There is no code if it takes too long."""
    icd = str(drivers.icd(probe.driver))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cl").write_text(probe.source)
        Path(folder, "kernel.toml").write_text(probe.launch)
        try:
            done = subprocess.run(
                [sys.executable, "-m", "kreduce", "check", "kernel.cl", "--icd", icd],
                cwd=folder,
                env=drivers.environment(probe.driver),
                capture_output=True,
                text=True,
                timeout=SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return None, f"no verdict within {SECONDS} s"
    return done.returncode, " ".join((done.stdout or done.stderr).split())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    probes = load(arguments.file, arguments.names)
    for driver in sorted({probe.driver for probe in probes.values()}):
        if reason := drivers.install(driver):
            sys.exit(f"{driver} is not installed, since {reason}")
    grades: Counter[str] = Counter()
    for name, probe in probes.items():
        code, said = check(probe)
        grade = probe.grade(code)
        grades[grade] += 1
        if grade != "right":
            print(f"{name}: {probe.truth}, but exit {code}: {said[:300]}", flush=True)
    print(", ".join(f"{grades[grade]} {grade}" for grade in ("right", "undecided", "wrong")))
    may_be_undecided = sum(probe.truth != "bug" for probe in probes.values()) // 4
    return int(grades["wrong"] > 0 or grades["undecided"] > may_be_undecided)


if __name__ == "__main__":
    sys.exit(main())
