"""Has `kreduce capture` check every launch of real programs, and prints a row for each.

    python benchmarks/real_programs.py OUT [NAME ...] [--driver NAME] [--also NAME] [--budget TIME]

The drivers are named as in drivers.py. The programs install as packages:

    apt-get install ffmpeg darktable hashcat libclblast1
    pip install opencv-python-headless silx pyFAI Mako

Each kernel that is called wrong is reduced. It counts as a real bug if the independent judge finds
the result valid and wrong, and as a false alarm if not. Exit 1 if there is a false alarm.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import drivers
import numpy as np

HERE = Path(__file__).parent.absolute()
_FILTERS = "unsharp_opencl,avgblur_opencl=3,sobel_opencl,erosion_opencl,transpose_opencl"
_ROW = re.compile(
    r"^ *(\d+)  (\w+) +[\dx]+ +[\dx-]+ +[\d.-]+  (.+?)(?: \(.*?(\d+)% compared\))?(?: \(.*\))?$",
    re.M,
)


def _python(name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(HERE / "programs" / name), *arguments]


PROGRAMS = {
    "OpenCV": _python("with_opencv.py"),
    "silx": _python("with_silx.py"),
    "pyFAI": _python("with_pyfai.py"),
    "CLBlast": _python("with_clblast.py"),
    "ffmpeg": shlex.split(
        "ffmpeg -nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl -f lavfi "
        "-i testsrc2=1920x1080 -frames:v 1 "
        f"-vf format=yuv420p,hwupload,{_FILTERS},hwdownload,format=yuv420p -f null -"
    ),
    "darktable": shlex.split(
        "darktable-cli picture.pfm picture.jpg --width 640 --core --configdir config "
        "--cachedir cache --conf opencl=true --conf opencl_mandatory_timeout=20000"
    ),
    "hashcat": shlex.split(
        "hashcat --force --quiet --potfile-disable -D 1 -O -m 0 -a 3 -n 16 -u 16 -T 1 "
        "900150983cd24fb0d6963f7d28e17f72 ?l?l?l"
    ),
    "frames": _python("frames.py"),
}


def _kreduce(*arguments: object, folder: Path, log: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "kreduce", *map(str, arguments)]
    variables = os.environ | {"OPENCV_OPENCL_DEVICE": ":CPU:"}
    with (folder / log).open("w") as errors:
        return subprocess.run(
            command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=errors, text=True
        )


def _allow_darktable_a_cpu(folder: Path, flags: list[str]) -> None:
    """It turns off each CPU device that it meets, in the eighth field of that device's settings."""
    _kreduce("capture", *flags, "--", *PROGRAMS["darktable"], folder=folder, log="log.txt")
    settings = folder / "config/darktablerc"
    turned_off = re.compile(r"^(cldevice_\w+=(?:\S+ ){7})1 ", re.MULTILINE)
    settings.write_text(turned_off.sub(r"\g<1>0 ", settings.read_text()))


def _is_real(case: Path, driver: str, flags: list[str]) -> bool:
    done = _kreduce("kernel.cl", "--no-experiments", *flags, folder=case, log="log.txt")
    (case / "case.toml").write_text(f'oracle = "wrong"\ntimeout = 3\ndriver = "{driver}"\n')
    pair = (case / "kernel.reduced" / name for name in ("kernel.cl", "kernel.toml"))
    judge = [sys.executable, *map(str, (HERE / "judge.py", case, *pair)), "--patience", "5"]
    return not (done.returncode or subprocess.run(judge, capture_output=True).returncode)


def measure(name: str, folder: Path, driver: str, flags: list[str], budget: str) -> int:
    """Prints a program's row, and returns its number of false alarms."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    noise = np.random.default_rng(6).random((540, 960, 3), np.float32)
    (folder / "picture.pfm").write_bytes(b"PF\n960 540\n-1.0\n" + noise.tobytes())
    if name == "darktable":
        _allow_darktable_a_cpu(folder, flags)
    began = time.monotonic()
    terms = "capture", "--list", "--all", "-o", "cases", "--budget", budget, *flags
    done = _kreduce(*terms, "--", *PROGRAMS[name], folder=folder, log="log.txt")
    seconds = time.monotonic() - began
    (folder / "list.txt").write_text(done.stdout)
    if not (rows := _ROW.findall(done.stdout)):
        print(f"| {name} | exit {done.returncode}; see {folder / 'log.txt'} |", flush=True)
        return 0
    compared = (
        int(part or 100) for *_, verdict, part in rows if verdict not in ("not compared", "failed")
    )
    wrong = {number for number, _, verdict, _ in rows if verdict.startswith("wrong")}
    cases = [case for case in folder.glob("cases/launch-*") if case.name.split("-")[1] in wrong]
    real = sum(_is_real(case, driver, flags) for case in cases)
    unsettled = sum(verdict in ("invalid", "undecided", "differs") for *_, verdict, _ in rows)
    print(
        f"| {name} | {len(rows)} | {len({row[1] for row in rows})} | {sum(compared) // len(rows)}% "
        f"| {unsettled} | {len(cases) - real} | {real} | {seconds:.0f} |",
        flush=True,
    )
    return len(cases) - real


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path, help="gets a folder for each program")
    parser.add_argument("names", nargs="*", help=f"default: {', '.join(PROGRAMS)}")
    parser.add_argument("--driver", default=drivers.SYSTEM, help="the one that the programs use")
    parser.add_argument("--also", help="a second driver, as the quick reference")
    parser.add_argument("--budget", default="15m", help="for each program")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in PROGRAMS]:
        parser.error(f"no program {unknown[0]}; choose from {', '.join(PROGRAMS)}")
    flags = ["--oracle", "wrong"]
    for flag, driver in (("--icd", arguments.driver), ("--also", arguments.also)):
        if driver and (reason := drivers.install(driver)):
            sys.exit(f"{driver}: {reason}")
        if driver:
            flags += [
                flag,
                str(drivers.icd(driver) if driver == drivers.SYSTEM else drivers.prefix(driver)),
            ]
    columns = "program, launches, kernels, compared, unsettled, false alarms, real bugs, seconds"
    print(f"| {columns.replace(',', ' |')} |\n{'|---' * 8}|")
    terms = arguments.driver, flags, arguments.budget
    names = arguments.names or PROGRAMS
    return int(sum(measure(name, arguments.out.absolute() / name, *terms) for name in names) > 0)


if __name__ == "__main__":
    sys.exit(main())
