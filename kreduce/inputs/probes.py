"""Runs small kernels that ask a device what only it knows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kreduce.case.case import Case
from kreduce.case.entries import passing_of
from kreduce.case.launch import Argument, KernelCall, Launch
from kreduce.case.work_groups import standard_in
from kreduce.errors import InputError
from kreduce.execution.executor import Executor
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending
from kreduce.execution.requests import Request, Target
from kreduce.syntax import nodes as n
from kreduce.syntax.grammar import ACCURACY
from kreduce.syntax.program import Program, parsed
from kreduce.syntax.source import Source, Splice
from kreduce.syntax.types import INT, UNKNOWN, Array, Record, Type

_LIMITS = Limits(running=20, other=60, memory=4 << 30)
_ONE_ITEM = Launch((1,), (1,), ())
_DEVICE_MACRO = re.compile(ACCURACY["macros"]["of_the_device"])


class Prober:
    """Asks one device for its macros, its choice of local size and its layout of structs."""

    def __init__(self, executor: Executor, target: Target, options: tuple[str, ...]) -> None:
        self._run = partial(executor.observe, target, limits=_LIMITS)
        self._device = target.device
        self._options = options
        self._macros: dict[tuple[str, bool], int | None] = {}
        self._integers: dict[str, int | None] = {}

    def macros(self, names: Mapping[str, bool]) -> dict[str, int]:
        """Returns those of the names that the device's compiler defines; see MacroProbe."""
        if new := [question for question in names.items() if question not in self._macros]:
            body = "".join(_macro_question(2 * i, *question) for i, question in enumerate(new))
            if (answer := self._ask(body, 2 * len(new))) is None:
                raise InputError(
                    f"{self._device}: cannot build a kernel that reads its macros with the "
                    f"options '{' '.join(self._options)}'; check them, or preprocess with --cpp"
                )
            self._macros |= {
                q: answer[2 * i + 1] if answer[2 * i] else None for i, q in enumerate(new)
            }
        return {q[0]: value for q in names.items() if (value := self._macros[q]) is not None}

    def with_macros_expanded(self, source: Source) -> Source:
        """Puts the device's values in the place of its macros, outside conditionals too.

        A reference, or any other device, then computes with the values that this device has.
        """
        program = parsed(source)
        undeclared = {
            name.start
            for name in program.all(n.Identifier)
            if not name.symbol and name.type == UNKNOWN and not n.is_callee(name)
        }
        uses = [
            token
            for token in program.tokens
            if token.start in undeclared or _DEVICE_MACRO.fullmatch(token.text)
        ]
        self._ask_for_integers(sorted({token.text for token in uses} - self._integers.keys()))
        splices = [
            Splice(token.start, token.end, (str(value) if value >= 0 else f"({value})",))
            for token in uses
            if (value := self._integers[token.text]) is not None
        ]
        return source.spliced(splices) if splices else source

    def _ask_for_integers(self, names: list[str]) -> None:
        """A macro that is no int spoils the whole question, which is then asked in halves."""
        if not names:
            return
        body = "".join(
            f"#ifdef {name}\n#if {name} + 0 > 0x7fffffff || {name} / 2 < -0x3fffffff\n#else\n"
            f"out[{2 * index}] = 1;\nout[{2 * index + 1}] = {name};\n#endif\n#endif\n"
            for index, name in enumerate(names)
        )
        if answer := self._ask(body, 2 * len(names)):
            values = zip(names, answer[::2], answer[1::2], strict=True)
            self._integers |= {name: value if is_int else None for name, is_int, value in values}
        elif len(names) > 1:
            self._ask_for_integers(names[: len(names) // 2])
            self._ask_for_integers(names[len(names) // 2 :])
        else:
            self._integers[names[0]] = None

    def with_local_sizes(self, launch: Launch) -> Launch:
        """Spells out the driver's choice of local size wherever a launch leaves it open."""

        def pinned(each: Launch) -> Launch:
            return replace(each, local_size=each.local_size or self._local_size(each))

        def pinned_step(call: KernelCall) -> KernelCall:
            own = pinned(call.launch)
            # The probe has the last program's options, and this one's may ask for uniform groups.
            return call if call.program and not own.is_uniform else replace(call, launch=own)

        return pinned(launch).with_each_call(pinned_step)

    def require_the_standard(self, launch_file: Path) -> None:
        """Refuses a version of OpenCL C that the device lacks, since that is not its bug."""
        standard = standard_in(self._options)
        if standard and not self._builds_with(standard) and self._builds_with():
            raise InputError(
                f"{launch_file}: options: {self._device.name} builds no kernel with "
                f"{standard}; ask for a version that it has, or choose another device"
            )

    def builds(self, case: Case) -> bool:
        return self._run(Request.of(replace(case, launch=None), case.options)).ending == Ending.DONE

    def _builds_with(self, *options: str) -> bool:
        source = "__kernel void kreduce_probe(__global int *out) { *out = 0; }"
        seen = self._run(Request(source, "kreduce_probe", None, options))
        return seen.ending != Ending.ERROR

    def _local_size(self, launch: Launch) -> tuple[int, ...] | None:
        is_first = " && ".join(f"get_global_id({axis}) == 0" for axis in range(3))
        body = f"if ({is_first}) for (int i = 0; i < 3; i++) out[i] = get_local_size(i);"
        answer = self._ask(body, 3, launch=Launch(launch.global_size, None, ()))
        return tuple(answer[: len(launch.global_size)]) if answer else None

    def measure_structs(self, program: Program, kernel: n.Function) -> None:
        """Records the device's layout of the structs that a kernel takes, if it will tell."""
        types = (passing_of(parameter)[1] for parameter in kernel.parameters)
        named = [type_ for type_ in types if isinstance(type_, Record) and type_.spelling]
        found = [(top.spelling, *each) for top in named for each in _records_in(top, "")]
        terms = []
        for top, path, record in found:
            start = f"__builtin_offsetof({top}, {path[1:]})" if path else "0"
            terms.append(f"sizeof((*({top} *)0){path})")
            terms += [
                f"__builtin_offsetof({top}, {f'{path}.{f}'[1:]}) - {start}" for f in record.fields
            ]
        before = (item for item in program.tree.items if item.end <= kernel.start)
        declarations = "\n".join(
            program.source.text[slice(*i.span)] for i in before if isinstance(i, n.Declaration)
        )
        body = "".join(f"out[{index}] = {term};\n" for index, term in enumerate(terms))
        if terms and (answer := self._ask(body, len(terms), declarations)):
            numbers = iter(answer)
            for _, _, record in found:
                record.measured = next(numbers), [next(numbers) for _ in record.fields]

    def _ask(
        self, body: str, count: int, declarations: str = "", launch: Launch = _ONE_ITEM
    ) -> list[int] | None:
        source = f"{declarations}\n__kernel void kreduce_probe(__global int *out)\n{{\n{body}\n}}\n"
        out = Argument("out", "buffer", bytes(4 * count), INT, INT)
        request = Request(source, "kreduce_probe", replace(launch, arguments=(out,)), self._options)
        seen = self._run(request)
        return np.frombuffer(seen.buffers["out"], np.int32).tolist() if seen.buffers else None


def _macro_question(slot: int, name: str, needs_value: bool) -> str:
    macro, is_call, _ = name.partition("(")
    value = f"{name} + 0" if needs_value and not is_call else 1
    answer = f"out[{slot}] = 1;\nout[{slot + 1}] = {value};\n"
    return f"#ifdef {macro}\n#if {name if is_call else 1}\n{answer}#endif\n#endif\n"


def _records_in(type_: Type, path: str) -> Iterator[tuple[str, Record]]:
    if isinstance(type_, Array):
        yield from _records_in(type_.element, f"{path}[0]")
    elif isinstance(type_, Record):
        yield path, type_
        for name, member in type_.fields.items():
            yield from _records_in(member, f"{path}.{name}")
