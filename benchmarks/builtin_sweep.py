"""Holds Oclgrind and real drivers to the specification, for every builtin, type and width.

    python benchmarks/builtin_sweep.py [--on NAME ...] [--cache FOLDER] [FAMILY ...]

A name is `oclgrind`, `repaired` (Oclgrind as kreduce runs it) or one from drivers.py. It prints
each builtin with a result that the specification does not allow, with an example, and exits 1 if
the repaired Oclgrind has one. KREDUCE_OCLGRIND names another Oclgrind. Its probes are
model-written.
"""

import argparse
import hashlib
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import drivers
import numpy as np
from builtin_models import allows
from builtin_probes import BLOCK, FAMILIES, Probe

from kreduce import system
from kreduce.case.case import Case
from kreduce.case.launch import Argument, Image, Launch
from kreduce.execution import catalog, simulator
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending
from kreduce.execution.requests import Request
from kreduce.execution.runner import Runner
from kreduce.syntax.source import Place, Source
from kreduce.syntax.types import Number
from kreduce.validity.oclgrind.dialect import translations
from kreduce.validity.oclgrind.instrument.repairs import repair_builtins

PLAIN = "oclgrind"
REPAIRED = "repaired"
LIMITS = Limits(running=600, other=900, memory=6 << 30)
BYTE = Number("uchar")
CELL = 8  # bytes for each row of an argument or a result, so that every vector is aligned
PRAGMAS = "".join(
    f"#pragma OPENCL EXTENSION cl_khr_{name} : enable\n"
    for name in ("fp64", "int64_base_atomics", "int64_extended_atomics")
)


@dataclass(frozen=True)
class Overload:
    """This is a probe at one width, with the offsets of its arguments and of its results."""

    probe: Probe
    lanes: int
    inputs: int
    outputs: int

    @property
    def slots(self) -> int:
        return replace(BYTE, lanes=self.lanes).slots

    def function(self, image: str) -> str:
        """Returns a function that computes the vector with the number i."""
        probe = self.probe
        result = replace(probe.result, lanes=self.lanes)
        lines = [f"if (i >= {len(probe.rows) // self.slots}) return;"]
        for index, (name, scalar) in enumerate(zip("abc", probe.types, strict=False)):
            vector = replace(scalar, lanes=self.lanes)
            type_ = scalar if name in probe.scalars else vector
            start = self.inputs + index * CELL * len(probe.rows)
            lines.append(f"{type_} {name} = *(global {type_} *)(in + {start} + i * {vector.size});")
        lines.append(f"global {result} *r = (global {result} *)(out + {self.outputs}) + i;")
        lanes = ", ".join(f"t[{self.lanes + lane}]" for lane in range(self.lanes))
        expression = probe.expression.format(
            S=probe.types[0],
            N=str(result).removeprefix(result.scalar),
            lanes=self.lanes,
            gathered=f"({result})({lanes})",
        )
        lines.append(f"{result} result = {expression};\n*r = result;")
        parameters = f"global uchar *in, global uchar *out, size_t i{image}"
        body = "\n".join(lines)
        return f"__attribute__((noinline)) void at{self.outputs}({parameters}) {{\n{body}\n}}\n"

    def mistake_in(self, output: bytes) -> str | None:
        """Describes the first result that is not allowed."""
        probe = self.probe
        results = np.frombuffer(output, probe.result.dtype, len(probe.rows), self.outputs).tolist()
        for start in range(0, len(results), self.slots):
            lanes = range(start, start + self.lanes)
            for row, allowed in zip(lanes, probe.allowed(lanes), strict=True):
                if not allows(allowed, results[row], probe.result):
                    vector = [probe.rows[each] for each in lanes[:4]]
                    beside = f" in lane {row - start} of {vector}" if 1 < self.lanes <= 4 else ""
                    return f"{probe.rows[row]}{beside} gives {results[row]}, not {allowed}"
        return None


@dataclass(frozen=True)
class Sweep:
    """This is one program, which runs probes with the same options and the same image."""

    probes: list[Probe]

    @cached_property
    def overloads(self) -> list[Overload]:
        found = []
        inputs = 0
        outputs = 0
        for probe in self.probes:
            for lanes in probe.widths:
                found.append(Overload(probe, lanes, inputs, outputs))
                outputs += CELL * len(probe.rows)
            inputs += CELL * len(probe.rows) * len(probe.types)
        return found

    @cached_property
    def request(self) -> Request:
        data = b"".join(
            np.array(column, type_.dtype).tobytes().ljust(CELL * len(probe.rows), b"\0")
            for probe in self.probes
            for type_, column in zip(probe.types, zip(*probe.rows, strict=True), strict=True)
        )
        size = sum(CELL * len(each.probe.rows) for each in self.overloads)
        arguments = [
            Argument("in", "buffer", data, BYTE, BYTE),
            Argument("out", "buffer", b"\x55" * size, BYTE, BYTE),
        ]
        parameter = ""
        image = self.probes[0].image
        if image and isinstance(image.detail, Image):
            arguments.append(image)
            parameter = f", read_only {image.detail.type} image"
        passed = f"(in, out, get_global_id(0){', image' if image else ''});\n"
        calls = "".join(f"at{each.outputs}{passed}" for each in self.overloads)
        source = PRAGMAS + "".join(each.function(parameter) for each in self.overloads)
        source += f"kernel void sweep(global uchar *in, global uchar *out{parameter}) {{\n{calls}}}"
        items = max(BLOCK, *(len(probe.rows) for probe in self.probes))
        launch = Launch((items,), (1,), tuple(arguments))
        return Request(source, "sweep", launch, self.probes[0].options)


def sweeps_of(families: list[str]) -> Iterator[Sweep]:
    for probes_of, types in map(FAMILIES.__getitem__, families):
        for type_ in types:
            alike = defaultdict(list)
            for probe in probes_of(type_):
                alike[probe.options, probe.image and probe.image.identity].append(probe)
            yield from map(Sweep, alike.values())


def request_for(name: str, sweep: Sweep) -> Request:
    request = sweep.request
    if name not in (PLAIN, REPAIRED):
        return request
    request = replace(request, options=(*request.options, "-cl-opt-disable"))
    if name == PLAIN:
        return replace(request, options=tuple(o.replace("3.0", "2.0") for o in request.options))
    source = Source.join([(request.source, 0)], [Place("sweep.cl", 1)])
    repaired = source.spliced(repair_builtins(Case(source, request.kernel, None, request.options)))
    return next(translations(replace(request, source=repaired.text)))


def output_of(runner: Runner, request: Request, cache: Path) -> bytes | str:
    """Returns the results, or why there are none."""
    kept = cache / hashlib.sha256(request.key(str(runner.device)).encode()).hexdigest()
    if not kept.exists():
        seen = runner.run(request, LIMITS)
        if seen.ending != Ending.DONE or "FATAL" in seen.stderr:
            said = " ".join((seen.stderr or seen.build_log).split())
            return f"{seen.code or seen.ending} in phase {seen.phase}: {said[:300]}"
        kept.write_bytes(seen.buffers["out"])
    return kept.read_bytes()


def runner_on(name: str, scratch: Path) -> Runner:
    is_simulator = name in (PLAIN, REPAIRED)
    library = simulator.find_library() if is_simulator else drivers.icd(name)
    if library is None:
        sys.exit(f"{name} is not installed; see benchmarks/drivers.py")
    devices = catalog.find_devices(scratch, catalog.Driver(library))
    return Runner(devices[-1 if is_simulator else 0], scratch)


def report(name: str, runner: Runner, sweeps: list[Sweep], cache: Path) -> Counter[str]:
    """Prints the mistakes of one device, and counts its overloads by outcome."""
    counts: Counter[str] = Counter()
    wrong: dict[str, list[tuple[Number, str]]] = defaultdict(list)
    for sweep in sweeps:
        output = output_of(runner, request_for(name, sweep), cache)
        for each in sweep.overloads:
            probe = each.probe
            if probe.has_no_bound and not runner.device.is_simulator:
                counts["without a bound"] += 1
                continue
            mistake = output if isinstance(output, str) else each.mistake_in(output)
            counts["not run" if isinstance(output, str) else "wrong" if mistake else "right"] += 1
            if mistake:
                wrong[probe.name].append((replace(probe.types[0], lanes=each.lanes), mistake))
    print(f"{name}: {runner.device}: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}")
    for builtin, found in wrong.items():
        print(f"  {builtin}: {' '.join(str(type_) for type_, _ in found)}\n    {found[0][1]}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--on", action="append", metavar="NAME")
    parser.add_argument("--cache", type=Path, help="keeps each device's outputs for the next time")
    given = parser.parse_args()
    if unknown := set(given.families) - set(FAMILIES):
        parser.error(f"{', '.join(unknown)}: the families are {', '.join(FAMILIES)}")
    is_faulty = False
    with system.scratch_folder() as scratch, np.errstate(all="ignore"):
        cache = given.cache or scratch / "outputs"
        cache.mkdir(parents=True, exist_ok=True)
        sweeps = list(sweeps_of(given.families or list(FAMILIES)))
        for name in given.on or [PLAIN, REPAIRED, "pocl-7.1", "intel-2026.2"]:
            with closing(runner_on(name, scratch)) as runner:
                counts = report(name, runner, sweeps, cache)
            is_faulty |= name == REPAIRED and counts["right"] < counts.total()
    return int(is_faulty)


if __name__ == "__main__":
    sys.exit(main())
