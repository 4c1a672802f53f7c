"""Seeded, model-written hosts around the triggers, for `slides.py`.

Each host is valid, and what it computes goes into the buffer that the trigger gets wrong. Without
one of its stores, barriers or bounds it is undefined, and then fails in much the trigger's way.
"""

import random
import re
import tomllib
from pathlib import Path
from string import Template

import tomli_w

# Each step changes `h`. $v and $w are new names, $a and $b numbers, and $size is the local size.
UNIONS = (
    "union { uint lane; uint4 all; } $v = {.lane = $a};\n$v.all = h;\nh += $v.all.w;",
    "union { uchar low; uchar b[4]; uint word; } $v = {$a};\n$v.word = h * $b;\nh += $v.b[2];",
    "union { float8 all; float lane; } $v = {.lane = $a};\n$v.all = h & 7;\nh += (uint)$v.all.s5;",
    "struct { uint tag; union { ushort s; ulong l; } u; } $v = {$a, {$b}};\n"
    "$v.u.l = h;\nh += $v.u.l >> 16 ^ $v.tag;",
)
LOCAL_MEMORY = (
    "local uint $v[$size];\n$v[me] = h;\nbarrier(CLK_LOCAL_MEM_FENCE);\nh += $v[$size - 1 - me];",
    "local uint $v[$size + 1];\n$v[me] = h;\nif (!me) $v[$size] = $a;\n"
    "barrier(CLK_LOCAL_MEM_FENCE);\nh = max($v[me], $v[me + 1]);",
    "local uint $v;\nif (!me) $v = h;\nbarrier(CLK_LOCAL_MEM_FENCE);\nh += $v * $b;",
    "room[me] = h ^ $b;\nbarrier(CLK_LOCAL_MEM_FENCE);\nh += room[0];",
)
UNSET_VARIABLES = (
    "uint $v[4];\nfor (uint $w = 0; $w < 4; $w++) $v[$w] = h + $w;\nh += $v[h & 3];",
    "uint $v;\nif (h & 1) $v = $b;\nif (~h & 1) $v = h >> 1;\nh += $v;",
    "uint4 $v;\n$v.xy = h;\n$v.z = $a;\nh += $v.y * $v.z;",
    "struct { uint left, spare; } $v;\n$v.left = h & 3;\nwhile ($v.left--) h += $b;",
    "uint $v, *$w = &$v;\n*$w = h % $a;\nh += $v;",
)
# Oclgrind's check for uninitialised values crashes or misfires on each of these.
BLIND_SPOTS = (
    "uint4 $v = h;\nh += (uint8)($v, $v + $a).s5;",
    "float $v, $w = sincos(h & 1 ? 1.0f : 2.0f, &$v);\nh += $v < $w - 1;",
    "uint16 $v = h;\nuint8 $w = $v.hi;\nh += $w.s1;",
)
# The output passes through one of these places, of the type $type. So the host cannot simply be
# deleted, and to delete the stores there leaves a read of unset memory.
CARRIERS = (
    ("union { $type all; char low; } carry = {.low = $a};", "carry.all"),
    ("struct { int tag; union { short low; $type all; } u; } carry = {$a};", "carry.u.all"),
    ("local $type carry[$size];", "carry[me]"),
    ("$type carry[2];", "carry[h & 1]"),
)
_NAMES = "bias cell edge flux gain heat knot mass node tile unit zone orbit quota ratio voxel"
_LEAST_ITEMS = 4
_MOST_TOKENS = 300


def write_host(trigger: Path, folder: Path, seed: int) -> None:
    """Writes kernel.cl and kernel.toml, with one step of each kind as far as they fit."""
    chance = random.Random(f"{trigger.name} {seed}")
    steps = [chance.choice(kind) for kind in (UNIONS, LOCAL_MEMORY, UNSET_VARIABLES)]
    chance.shuffle(steps)
    blind_spots = [chance.choice(BLIND_SPOTS)] * (chance.random() < 0.5)
    carrier = chance.choice(CARRIERS)
    while True:
        chosen = chance.sample(steps + blind_spots, len(steps + blind_spots))
        source, launch = host_with(trigger, chosen, carrier, chance)
        if len(re.findall(r"\w+|\S", source)) <= _MOST_TOKENS or len(steps) == 1:
            break
        steps.pop()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.cl").write_text(source)
    (folder / "kernel.toml").write_text(launch)


def host_with(
    trigger: Path, steps: list[str], carrier: tuple[str, str], chance: random.Random
) -> tuple[str, str]:
    """Returns the source and the launch file of a trigger after these steps."""
    launch = tomllib.loads((trigger / "kernel.toml").read_text())
    if launch["global"] == [1]:  # the work-items need others to share local memory with
        launch |= {"global": [_LEAST_ITEMS], "local": [_LEAST_ITEMS]}
        for argument in launch["args"].values():
            argument["count"] *= _LEAST_ITEMS
    # A compiler may drop the store of an unset value, which goes unseen if both are zero.
    launch["args"]["out"]["fill"] = 7
    size = launch["local"][0]
    text = (trigger / "kernel.cl").read_text()
    found = re.fullmatch(r"(.*global (\w+) \*out.*?)\)\n\{\n(.*)\}\n", text, re.DOTALL)
    assert found
    head, type_, body = found.groups()
    if any("room" in step for step in steps):
        head += ", local uint *room"
        launch["args"]["room"] = {"type": "uint", "count": size}
    names = chance.sample(_NAMES.split(), len(_NAMES.split()))

    def code(*parts: str) -> str:
        filled = (
            Template(part).substitute(
                v=names.pop(),
                w=names.pop(),
                a=chance.randint(2, 9),
                b=chance.randint(99, 999),
                size=size,
                type=type_,
            )
            for part in parts
        )
        return "".join(f"    {line}\n" for part in filled for line in part.split("\n"))

    start = "uint at = get_global_id(0), me = at % $size, h = at + $b;"
    declaration, place = carrier
    load = code(declaration, f"{place} = out[at];")
    if tomllib.loads((trigger / "case.toml").read_text())["oracle"] == "wrong":
        body = load + re.sub(r"\bout\[\w+\]", place, body)
    else:  # some crashes need the trigger's own accesses to the buffer
        body += load
    # A larger sum would hide a float's error in the tolerance.
    after = code(f"out[at] = {place} {'+ h % 3' if 'float' in type_ else '^ h'};")
    source = f"{head})\n{{\n{code(start, *steps)}{body}{after}}}\n"
    return source, tomli_w.dumps(launch)
