"""Runs each walkthrough's commands in a copy of examples/, and looks for the output it shows."""

import re
import shutil

import pytest
from support import ROOT, shell

BLOCKS = re.compile(r"```sh\n(.*?)```\n(?:(?:(?!```|## ).)*```text\n(.*?)```)?", re.DOTALL)
# The rest of a screen depends on the result, which a faster or slower machine may change.
STEADY = re.compile(
    r"This is a|The kernel|It is a|Cause|Next|For the|kreduce:|\d+ bugs?,|[<>] |  Run"
)


def as_a_pattern(line):
    """Numbers and the processor's name may differ."""
    parts = re.split(r"AMD EPYC|[\d.]*\d", line)
    return ".+".join(map(re.escape, parts))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hang", "wrong-picture", "driver-update", "nightly"])
def test_a_walkthrough(tmp_path, pocl_3_1, prefix_of, name):
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = BLOCKS.findall((ROOT / f"docs/walkthroughs/{name}.md").read_text())
    script = "set +e; exec 2>&1\n" + "".join(f"{commands}echo @@@\n" for commands, _ in blocks)
    # The drivers are installed already.
    script = re.sub(r"micromamba .*?\./(\S+).*", lambda m: f"ln -s '{prefix_of(m[1])}' .", script)
    printed = shell(script, examples).stdout.split("@@@")
    for (commands, shown), output in zip(blocks, printed[:-1], strict=True):
        assert "Traceback" not in output
        for line in filter(STEADY.match, shown.splitlines()):
            assert re.search(as_a_pattern(line), output), f"{commands}{output}"
    assert len(blocks) >= 3
