"""Reduces one of hashcat's kernels, of 1.35 MB, to a pattern in its compiled form.

    python benchmarks/large_source.py CORPUS OUT

CORPUS is the folder that fetch_corpus has filled.
"""

import json
import subprocess
import sys
from pathlib import Path

from corpus import HASHCAT_DEFINES

KERNEL = "m01700_mxx"
PATTERN = r"llvm\.fshl"


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    (source,) = Path(sys.argv[1]).absolute().rglob("m01700_a0-pure.cl")
    out = Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    (out / "launch.toml").write_text(f'kernel = "{KERNEL}"\n')
    command = [sys.executable, "-m", "kreduce", str(source), "--launch", str(out / "launch.toml")]
    command += [f"-D{each}" for each in (*HASHCAT_DEFINES.split(), f"INCLUDE_PATH={source.parent}")]
    flags = ["--oracle", "binary", "--match", PATTERN, "--device", "pocl", "--fresh"]
    flags += ["--timeout", "60"]  # the first build takes over 20 s
    subprocess.run([*command, *flags, "-o", str(out / "reduced")], check=True)
    result = json.loads((out / "reduced/result.json").read_text())
    print(result["tokens"], result["runs"], result["seconds"])


if __name__ == "__main__":
    main()
