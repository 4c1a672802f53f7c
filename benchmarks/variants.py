"""Seeded variants of the triggers: renamed, and buried in other code. All is model-written."""

import random
import re
import shutil
import tomllib
from pathlib import Path

import tomli_w

from kreduce.syntax import nodes as n
from kreduce.syntax.preprocessor import Unit, preprocess
from kreduce.syntax.program import Program

TRIGGERS = Path(__file__).parent / "triggers"
_WORDS = (
    "alpha bias cell depth edge flux gain heat index joint knot layer mass node orbit pixel quota "
    "ratio score tile unit voxel weight yield zone"
)
_HELPERS = (
    "uint {name}(uint x)\n{{\n    x ^= x >> {a};\n    return x * {b}u + {c}u;\n}}\n",
    "uint {name}(uint x)\n{{\n    return x > {b}u ? x - {c}u : rotate(x, {a}u);\n}}\n",
    "uint {name}(uint x)\n{{\n    uint n = 0;\n    for (uint k = 0; k < {a}u; k++)\n"
    "        n += (x >> k) & {c}u;\n    return n;\n}}\n",
    "uint {name}(uint x)\n{{\n    uint4 v = (uint4)(x, {a}u, {b}u, {c}u);\n"
    "    v += v.wzyx;\n    return v.x ^ v.z;\n}}\n",
    "uint {name}(uint x)\n{{\n    switch (x % 3u) {{\n    case 0: return x + {b}u;\n"
    "    case 1: return min(x, {c}u);\n    }}\n    return popcount(x);\n}}\n",
)


def _names(chance: random.Random) -> list[str]:
    names = [f"{a}_{b}" for a in _WORDS.split() for b in _WORDS.split()]
    chance.shuffle(names)
    return names


def _helpers(names: list[str], chance: random.Random) -> str:
    def one(name: str) -> str:
        a = chance.randint(2, 9)
        b = chance.randint(99, 9999)
        c = chance.randint(3, 99)
        return chance.choice(_HELPERS).format(name=name, a=a, b=b, c=c)

    return "\n".join(map(one, names))


def _write(folder: Path, name: str, source: str, launch: dict[str, object]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.cl").write_text(source)
    (folder / f"{name}.toml").write_text(tomli_w.dumps(launch))


def write_passing(folder: Path, name: str, seed: int) -> None:
    chance = random.Random(seed)
    kernel, out, *helpers = _names(chance)[: chance.randint(4, 7)]
    calls = "".join(f"    x += {helper}(x);\n" for helper in helpers)
    body = f"    uint x = {out}[get_global_id(0)];\n{calls}    {out}[get_global_id(0)] = x;\n"
    source = (
        f"{_helpers(helpers, chance)}\nkernel void {kernel}(global uint *{out})\n{{\n{body}}}\n"
    )
    data = {"type": "uint", "count": 16, "fill": "iota"}
    _write(folder, name, source, {"global": [16], "local": [8], "args": {out: data}})


def write_variant(trigger: Path, folder: Path, name: str, seed: int) -> None:
    chance = random.Random(f"{trigger.name} {seed}")
    names = _names(chance)
    text = (trigger / "kernel.cl").read_text()
    program = Program(preprocess(Unit(trigger / "kernel.cl", (), ()), lambda _: {}))
    # A name in capitals may itself be the trigger.
    own = dict.fromkeys(each.symbol.name for each in program.all(n.Declarator))
    new = {old: names.pop() for old in own if old and not old.isupper()}
    text = re.sub(r"\w+", lambda word: new.get(word[0], word[0]), text)
    found = re.fullmatch(r"(.*)kernel void (\w+)\((.*?)\)\n\{\n(.*)\}\n", text, re.DOTALL)
    assert found
    head, kernel, parameters, body = found.groups()
    side, state, *helpers = names[: chance.randint(4, 6)]

    def noise() -> str:
        return f"    {state} += {chance.choice(helpers)}({state} ^ {chance.randint(1, 99)}u);\n"

    launch = tomllib.loads((trigger / "kernel.toml").read_text())
    arguments = {new[old]: entry for old, entry in launch["args"].items()}
    if chance.random() < 0.3:  # in a function of its own
        head += f"void {names[-1]}({parameters})\n{{\n{body}}}\n\n"
        body = f"    {names[-1]}({', '.join(arguments)});\n"
    else:
        body = re.sub(
            r"(?m)^    u?int .*;\n", lambda line: line[0] + noise() * chance.randint(0, 1), body
        )
    mine = f"{side}[get_global_id(0)]"
    before = f"    uint {state} = {mine};\n{noise()}{noise()}    {mine} = {state};\n"
    source = (
        f"{_helpers(helpers, chance)}\n{head}"
        f"kernel void {kernel}({parameters}, global uint *{side})"
        f"\n{{\n{before}{body}{noise()}    {mine} ^= {state};\n}}\n"
    )
    arguments[side] = {"type": "uint", "count": launch["global"][0], "fill": "iota"}
    _write(folder, name, source, launch | {"kernel": kernel, "args": arguments})


def write_buried(trigger: Path, folder: Path, count: int) -> None:
    """Writes a case in which the trigger's statements stand among calls of so many helpers."""
    chance = random.Random(count)
    helpers = _names(chance)[:count]
    text = (trigger / "kernel.cl").read_text()
    found = re.fullmatch(r"(.*\w+\(.*?)\)\n\{\n(.*)\}\n", text, re.DOTALL)
    assert found
    head, body = found.groups()
    steps = [f"    state += {helper}(state);\n" for helper in helpers]
    steps.insert(count // 2, body)
    mine = "side[get_global_id(0)]"
    source = (
        f"{_helpers(helpers, chance)}\n{head}, global uint *side)\n"
        f"{{\n    uint state = {mine};\n{''.join(steps)}    {mine} = state;\n}}\n"
    )
    launch = tomllib.loads((trigger / "kernel.toml").read_text())
    launch["args"]["side"] = {"type": "uint", "count": launch["global"][0], "fill": "iota"}
    _write(folder, "kernel", source, launch)
    shutil.copyfile(trigger / "case.toml", folder / "case.toml")
