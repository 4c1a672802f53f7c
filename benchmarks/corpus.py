"""Measures the front end and the passes on third-party kernels, with clang as the judge.

    python benchmarks/corpus.py CORPUS [--hashcat N] [--candidates N] [--passes NAME ...]

A file counts if clang accepts it. Of its syntax-aware passes' edits, a seeded sample is compiled.
"""

import argparse
import random
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

from piglit_cases import options_of, read_tests

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.errors import InputError
from kreduce.passes import text
from kreduce.reducer.pass_list import CLEAN_UP, PASSES
from kreduce.syntax import nodes as n
from kreduce.syntax.lexer import code_tokens, tokenize
from kreduce.syntax.preprocessor import Unit, preprocess
from kreduce.syntax.program import Program

CLANG = ["clang", "-x", "cl", "-cl-std=CL1.2", "-w"]
HASHCAT_DEFINES = """KERNEL_STATIC XM2S(x)=#x M2S(x)=XM2S(x) VENDOR_ID=64 DEVICE_TYPE=2
LOCAL_MEM_TYPE=2 VECT_SIZE=4 DGST_R0=0 DGST_R1=3 DGST_R2=2 DGST_R3=1 DGST_ELEM=4 KERN_TYPE=0
ATTACK_EXEC=11 ATTACK_KERN=0 ATTACK_MODE=0 _unroll FIXED_LOCAL_SIZE=8 FIXED_LOCAL_SIZE_COMP=8"""


def units(corpus: Path, hashcat_files: int) -> Iterator[tuple[str, Unit]]:
    folder = corpus / "usr/share/hashcat/OpenCL"
    defines = (*HASHCAT_DEFINES.split(), f"INCLUDE_PATH={folder}")
    for path in random.Random(0).sample(sorted(folder.glob("m*.cl")), hashcat_files):
        yield "hashcat", Unit(path, (folder,), defines)
    for path in sorted(corpus.glob("usr/lib/*/piglit/**/*.cl")):
        options = " ".join(word for test in read_tests(path)[:1] for word in options_of(test))
        yield "piglit", Unit(path, (), tuple(re.findall(r"-D ?(\S+)", options)))
    for path in sorted(corpus.glob("usr/share/darktable/kernels/*.cl")):
        yield "darktable", Unit(path)
    for path in sorted(corpus.glob("wheels/**/*.cl")):
        yield path.relative_to(corpus).parts[1], Unit(path, (path.parent.parent,))


def clang(*arguments: str, source: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*CLANG, *arguments], input=source, capture_output=True, errors="replace")


@cache
def clang_macro(name: str, needs_value: bool) -> int | None:
    macro, is_call, _ = name.partition("(")
    value = name if needs_value else 1
    question = f"#ifdef {macro}\n#if {name if is_call else 1}\nanswer {value}\n#endif\n#endif\n"
    found = re.search(
        r"^answer (\d*)", clang("-E", "-P", "-", source=question).stdout, re.MULTILINE
    )
    return int(found[1] or 0) if found else None


def clang_macros(names: Mapping[str, bool]) -> dict[str, int]:
    return {name: value for name in names if (value := clang_macro(name, names[name])) is not None}


def measure(unit: Unit, candidates: int, only: list[str]) -> Counter[str]:
    counts = Counter(files=1)
    content = unit.path.read_bytes().decode(errors="surrogateescape")
    counts["round-trip"] = "".join(token.text for token in tokenize(content)) == content
    flags = [f"-I{d}" for d in (unit.path.parent, *unit.include_dirs)] + [
        f"-D{d}" for d in unit.defines
    ]
    if clang("-fsyntax-only", *flags, str(unit.path)).returncode:
        return counts
    counts["accepted"] = 1
    try:
        program = Program(preprocess(unit, clang_macros))
    except InputError as error:
        counts["no code" if "holds no code" in str(error) else "refused"] = 1
        print(f"refused: {error}", flush=True)
        return counts
    opaque = [*program.all(n.OpaqueStatement), *program.all(n.OpaqueExpression)]
    counts["no opaque span"] = not opaque
    for node in opaque[:1]:
        print(f"opaque: {program.source.place(node.start)}", flush=True)
    case = Case(program.source, next(reversed(program.kernels), ""), None).formatted()
    same = [token.text for token in code_tokens(case.source.text)] == [
        t.text for t in program.tokens
    ]
    counts["formatted compiles"] = (
        same and not clang("-fsyntax-only", "-", source=case.source.text).returncode
    )
    if not counts["formatted compiles"]:
        print(f"does not compile after preprocessing: {unit.path}", flush=True)
        return counts
    return counts + compile_candidates(case, random.Random(unit.path.name), candidates, only)


def compile_candidates(case: Case, rng: random.Random, count: int, only: list[str]) -> Counter[str]:
    """As in a search: the clean-up first, and the other passes on what it leaves."""
    tried = []
    for each in CLEAN_UP:
        if edits := list(each.edits(case)):
            case = case.edited(Edit.merge(edits))
            tried.append((each.name, case))
    aware = [p for p in PASSES if p not in CLEAN_UP and p.edits.__module__ != text.__name__]
    aware = [each for each in aware if not only or each.name in only]
    offered = [(each.name, edit) for each in aware for edit in each.offer(case, lambda _: Facts())]
    tried = [*(() if only else tried)] + [
        (name, case.edited(edit)) for name, edit in rng.sample(offered, min(count, len(offered)))
    ]
    counts: Counter[str] = Counter()
    for name, candidate in tried:
        errors = clang("-fsyntax-only", "-", source=candidate.source.text).stderr
        counts.update(
            {"candidates": 1, f"of {name}": 1, "compile": not errors, f"ok {name}": not errors}
        )
        for error in re.findall(r"error: (.*\n.*)", errors)[:1]:
            print(f"{name}: {case.source.place(0).file}: {' '.join(error.split())[:200]}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="as fetch_corpus left it")
    parser.add_argument("--hashcat", type=int, default=20, help="files to take of hashcat's")
    parser.add_argument("--candidates", type=int, default=5, help="edits to compile for each file")
    parser.add_argument("--passes", nargs="+", default=[], help="take edits only from these")
    arguments = parser.parse_args()
    packages, listed = zip(*units(arguments.corpus.absolute(), arguments.hashcat), strict=True)
    totals: dict[str, Counter[str]] = {package: Counter() for package in (*packages, "all")}
    with ProcessPoolExecutor() as pool:
        results = pool.map(
            partial(measure, candidates=arguments.candidates, only=arguments.passes), listed
        )
        for package, counts in zip(packages, results, strict=True):
            totals[package] += counts
            totals["all"] += counts
    columns = [
        "files",
        "round-trip",
        "accepted",
        "no code",
        "no opaque span",
        "formatted compiles",
        "candidates",
        "compile",
    ]
    print(f"| package | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for package, counts in totals.items():
        print(f"| {package} | {' | '.join(f'{counts[column]:,}' for column in columns)} |")
    for each in PASSES:
        if offered := totals["all"][f"of {each.name}"]:
            print(f"{each.name}: {totals['all'][f'ok {each.name}']} of {offered} compile")


if __name__ == "__main__":
    main()
