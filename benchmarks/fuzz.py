"""Coverage-guided fuzzing, outside CI. Needs `pip install atheris`.

    python benchmarks/fuzz.py lexer|parser|launch [-max_total_time=60 and libFuzzer's other flags]

Bad input may raise InputError; anything else that is raised is a bug.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kreduce", "pycparser", "pcpp"]):
    from kreduce.case.case import Case
    from kreduce.case.facts import Facts
    from kreduce.case.reader import LaunchFile
    from kreduce.case.writer import write_launch
    from kreduce.errors import InputError
    from kreduce.reducer.pass_list import PASSES
    from kreduce.syntax.lexer import tokenize
    from kreduce.syntax.preprocessor import Unit, preprocess
    from kreduce.syntax.program import Program

UNIT = Unit(Path("fuzzed.cl"))
KERNEL = """typedef struct { char c; float3 v[2]; struct { int x; } s[2]; } S;
kernel void k(global float *a, global S *b, local int *c, int2 d, S e, image2d_t f, sampler_t g) {}
"""
LAUNCH = """global = [4, 2]\nlocal = [2, 1]\noptions = "-DA -I b"\n[args]
a = { count = 8, fill = "random", min = 0, max = 1.5 }\nb = [{ c = 1, s = [{ x = 2 }, {}] }]
c = { type = "uint", count = 2 }\nd = [1, 2]\ne = { hex = "00", count = 64 }
f = { size = [2, 2], fill = "iota" }\ng = { normalized = true }\n"""
PROGRAM = Program(preprocess(UNIT, text=KERNEL))


def fuzz_lexer(text: str, folder: Path) -> None:
    assert "".join(token.text for token in tokenize(text)) == text
    preprocess(UNIT, text=text)


def fuzz_parser(text: str, folder: Path) -> None:
    program = Program(preprocess(UNIT, text=text))
    case = Case(program.source, next(iter(program.kernels), ""), None)
    assert case.formatted().digest == case.digest
    for each in PASSES:
        if edit := next(iter(each.offer(case, lambda _: Facts())), None):
            case.edited(edit)


def fuzz_launch(text: str, folder: Path) -> None:
    (folder / "k.toml").write_text(text, encoding="utf-8")
    launch = LaunchFile.load(folder / "k.toml").launch(PROGRAM, PROGRAM.kernels["k"])
    write_launch(Case(PROGRAM.source, "k", launch), {})


def main() -> None:
    target = {"lexer": fuzz_lexer, "parser": fuzz_parser, "launch": fuzz_launch}[sys.argv[1]]
    sources = [path.read_text() for path in Path(__file__).parent.glob("triggers/*/kernel.cl")]
    macros = "#define F(a, ...) a##1 #a __VA_ARGS__\n#if defined(X) || 1 / 1\nF(x, y)\n#endif\n"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "seeds").mkdir()
        for index, seed in enumerate(
            [LAUNCH] if target is fuzz_launch else [KERNEL, macros, *sources]
        ):
            (folder / "seeds" / str(index)).write_text(seed)

        def test_one(data: bytes) -> None:
            with contextlib.suppress(InputError):
                target(data.decode(errors="replace"), folder)

        atheris.Setup([sys.argv[0], str(folder / "seeds"), *sys.argv[2:]], test_one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
