"""Says whether a kernel's output depends on unset memory. It shares no code with kreduce.

    python benchmarks/judge_unset.py KERNEL.cl LAUNCH.toml [--driver NAME]

It runs the kernel on Oclgrind with private memory set by clang's -ftrivial-auto-var-init: to zeros,
and to clang's pattern. As a float that pattern is NaN or nearly 0, and local memory does not get
it, so the variables that clang's syntax tree lists get other bytes too. The outputs must be equal,
and the named driver must agree with them. Exit 1, with the reason, if not.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import drivers

judge: Any = importlib.import_module("judge")  # it has no type annotations

SECONDS = 6
# Each has clang's value for private memory, and an expression for byte `b_` of a variable.
FILLS = (
    ("zero", "0"),
    ("pattern", "170"),
    ("pattern", "66"),
    ("pattern", "254"),
    ("pattern", "b_ * 37 + 11"),
)
_CLANGS_WORD = "0xaaaaaaaa"  # what its pattern leaves in a union, past the member that is set

Node = dict[str, Any]


def syntax_tree(kernel: Path) -> Node:
    clang = ["clang", "-x", "cl", "-cl-std=CL1.2", "-w", "-fsyntax-only"]
    dump = subprocess.run([*clang, "-Xclang", "-ast-dump=json", kernel], capture_output=True)
    return dict(json.loads(dump.stdout))


def descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("inner", ()):
        yield from descendants(child)


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", ()) if child.get("kind") == kind]


def fills(tree: Node, spec: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """Yields statements that set bytes to VALUE, each with the offset of the character before."""
    for node in descendants(tree):
        if node.get("kind") == "FunctionDecl" and node["name"] == spec["kernel"]:
            names = (each["name"] for each in children(node, "ParmVarDecl") if is_local(each))
            for name, body in product(names, children(node, "CompoundStmt")):
                size = judge.initial_data(spec["args"][name], Path()).nbytes
                yield body["range"]["begin"]["offset"], fill_local(name, size)
        for statement in children(node, "DeclStmt") if node.get("kind") == "CompoundStmt" else ():
            for variable in children(statement, "VarDecl"):
                yield statement["range"]["end"]["offset"], fill_variable(variable)


def is_local(declaration: Node) -> bool:
    return "__local" in declaration["type"]["qualType"]


def fill_local(pointer: str, size: object) -> str:
    loop = f"for (int b_ = 0; b_ < {size}; b_++) ((local uchar *){pointer})[b_] = VALUE;"
    return f"if (!get_local_id(0)) {loop} barrier(CLK_LOCAL_MEM_FENCE);"


def fill_variable(variable: Node) -> str:
    name = variable["name"]
    type_ = variable["type"]["qualType"]
    if "*" in type_ or "__constant" in type_:
        return ""
    if is_local(variable):
        return fill_local(f"&{name}", f"sizeof({name})")
    if "init" not in variable:
        size = f"min(sizeof({name}), (size_t)256)"  # Oclgrind is slow, and clang has set the rest
        return f"for (int b_ = 0; b_ < {size}; b_++) ((uchar *)&{name})[b_] = VALUE;"
    if children(variable, "InitListExpr"):
        is_unset = f"as_uint(vload4(w_, (uchar *)&{name})) == {_CLANGS_WORD}"
        fill = f"for (int b_ = 4 * w_; b_ < 4 * w_ + 4; b_++) ((uchar *)&{name})[b_] = VALUE;"
        return f"for (int w_ = 0; w_ < sizeof({name}) / 4; w_++) if ({is_unset}) {fill}"
    return ""


def with_fills(source: str, statements: list[tuple[int, str]], value: str) -> str:
    for offset, statement in sorted(statements, reverse=True):
        source = source[: offset + 1] + statement.replace("VALUE", value) + source[offset + 1 :]
    return source


def without_padding(buffers: list[Any], spec: dict[str, Any], source: str) -> list[Any]:
    """Drops the fourth lanes if the kernel's buffers hold 3-vectors."""
    names = re.findall(r"(?:global|constant) ([^,()]*)\*", source.partition(spec["kernel"])[2])
    return [
        data.reshape(-1, 4)[:, :3] if re.search(r"[a-z]3\b", name) and data.size % 4 == 0 else data
        for name, data in zip(names, buffers, strict=False)
    ]


def objection(kernel: Path, launch: Path, driver: str | None) -> str | None:
    source = kernel.read_text()
    spec = tomllib.loads(launch.read_text())
    first = None
    statements = list(fills(syntax_tree(kernel), spec))
    for private, value in FILLS:
        options = f"{spec.get('options', '')} -cl-opt-disable -ftrivial-auto-var-init={private}"
        job = with_fills(source, statements, value), spec, launch.parent, options, None
        outcome, detail, stderr = judge.isolated(SECONDS, judge.OCLGRIND, *job)
        memory = f"with {value} in unset bytes"
        if report := re.search(r"^(.+)\n\s+Kernel: ", stderr, re.MULTILINE):
            return f"{memory}: {report[1]}"
        if outcome != "done":
            return f"{memory}: {outcome}"
        parameters, buffers = detail
        buffers = without_padding(buffers, spec, source)
        first = buffers if first is None else first
        if [each.tobytes() for each in buffers] != [each.tobytes() for each in first]:
            return f"its output changes {memory}"
    if driver:
        job = source, spec, launch.parent, spec.get("options", ""), parameters
        outcome, detail, _ = judge.isolated(SECONDS, str(drivers.icd(driver)), *job)
        if outcome != "done":
            return f"on {driver}: {outcome}"
        if not judge.agree(first, without_padding(detail[1], spec, source)):
            return f"{driver} and Oclgrind give different outputs"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", type=Path)
    parser.add_argument("launch", type=Path)
    parser.add_argument("--driver", help="one that drivers.py has installed")
    arguments = parser.parse_args()
    if (environment := drivers.environment(arguments.driver or drivers.SYSTEM)) != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)
    kernel = arguments.kernel.resolve()
    launch = arguments.launch.resolve()
    warnings.simplefilter("ignore")
    os.environ.update(OCLGRIND_MAX_ERRORS="1", OCLGRIND_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    importlib.import_module("pyopencl")  # once, before the forks
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        reason = objection(kernel, launch, arguments.driver)
    print(reason or "nothing depends on unset memory")
    return int(bool(reason))


if __name__ == "__main__":
    sys.exit(main())
