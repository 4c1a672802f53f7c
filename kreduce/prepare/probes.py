"""Small kernels that ask a device what only it knows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kreduce.case.launch import Argument, Launch
from kreduce.device.process import Limits
from kreduce.device.runner import Request, Runner
from kreduce.errors import InputError
from kreduce.syntax.types import INT

_LIMITS = Limits(running=20, other=60, memory=4 << 30)
_ONE_ITEM = Launch((1,), (1,), ())


def device_macros(
    runner: Runner, options: tuple[str, ...], names: Mapping[str, bool]
) -> dict[str, int]:
    """Those of the names that the device's compiler defines; see MacroProbe."""
    body = "".join(
        f"#ifdef {name}\nout[{2 * index}] = 1;\n"
        f"out[{2 * index + 1}] = {f'{name} + 0' if needs_value else 1};\n#endif\n"
        for index, (name, needs_value) in enumerate(names.items())
    )
    answer = _ask(runner, body, 2 * len(names), _ONE_ITEM, options)
    if answer is None:
        raise InputError(
            f"{runner.device}: cannot build a kernel that reads its macros, with the options "
            f"'{' '.join(options)}'; check the launch file's options"
        )
    return {name: answer[2 * i + 1] for i, name in enumerate(names) if answer[2 * i]}


def chosen_local_size(runner: Runner, launch: Launch) -> tuple[int, ...] | None:
    """The local size that the driver picks for a launch that gives none."""
    is_first = " && ".join(f"get_global_id({axis}) == 0" for axis in range(3))
    body = f"if ({is_first}) for (int i = 0; i < 3; i++) out[i] = get_local_size(i);"
    answer = _ask(runner, body, 3, replace(launch, offset=None, repeat=1), ())
    return tuple(answer[: len(launch.global_size)]) if answer else None


def _ask(
    runner: Runner, body: str, count: int, launch: Launch, options: tuple[str, ...]
) -> list[int] | None:
    source = f"__kernel void probe(__global int *out)\n{{\n{body}\n}}\n"
    out = Argument("out", "buffer", bytes(4 * count), INT, INT)
    seen = runner.run(Request(source, "probe", replace(launch, arguments=(out,)), options), _LIMITS)
    return np.frombuffer(seen.buffers["out"], np.int32).tolist() if seen.buffers else None
