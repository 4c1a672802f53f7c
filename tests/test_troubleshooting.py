"""The troubleshooting page quotes only what kreduce says, and has every exit status."""

import ast
import re

from support import ROOT

from kreduce.cli.exits import Exit

PAGE = (ROOT / "docs/troubleshooting.md").read_text()


def texts_in(path):
    """Yields a module's strings, without its docstrings. An f-string's fields become a dot."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(p.value if isinstance(p, ast.Constant) else "." for p in node.values)
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


def test_each_quoted_message_is_in_the_source():
    source = "\n".join(text for path in ROOT.glob("kreduce/**/*.py") for text in texts_in(path))
    quoted = re.findall(r"(?m)^\| `(.*?)` \|", PAGE)
    patterns = {each: ".*".join(re.escape(p.strip()) for p in each.split("…")) for each in quoted}
    assert len(quoted) > 30
    assert [each for each in quoted if not re.search(patterns[each], source)] == []


def test_each_exit_status_has_a_row():
    assert {int(each) for each in re.findall(r"(?m)^\| (\d+) \|", PAGE)} == {1, *Exit}
