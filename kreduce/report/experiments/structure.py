"""Which parts of the source a failure needs: barriers, jumps, branches, arguments and bulk."""

from collections.abc import Iterator
from itertools import islice

from kreduce.execution.failures import Kind
from kreduce.passes import splices as s
from kreduce.passes.expressions import replace_expressions
from kreduce.passes.statements import delete_statements
from kreduce.report.experiments import names, rewrites
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Finding, finding, passes
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.source import Splice

_MOST_OF_A_KIND = 4
# Most failures come down to under half of this.
_LEAST_BULKY_TOKENS = 150
_SAMPLED_CUTS = 8


def needed_barriers(experimenter: Experimenter) -> Iterator[Finding]:
    statements = experimenter.case.program.all(n.ExpressionStatement)
    barriers = (
        each for each in statements if each.expression and effect_of(each.expression) == "barrier"
    )
    for barrier in islice(barriers, _MOST_OF_A_KIND):
        place = experimenter.place(barrier)
        run = experimenter.run_with(f"without the barrier at {place}", s.delete_statement(barrier))
        if passes(run):
            text = f"The barrier at {place} is needed: without it, the kernel passes."
            yield finding("barrier", text, [run], place)


def needed_control(experimenter: Experimenter) -> Iterator[Finding]:
    program = experimenter.case.program
    for jump in [each for each in program.all(n.Jump) if not each.value][:_MOST_OF_A_KIND]:
        what = f"`{jump.keyword}` at {experimenter.place(jump)}"
        if passes(run := experimenter.run_with(f"without the {what}", s.delete_statement(jump))):
            text = f"The {what} is needed: without it, the kernel passes."
            yield finding("control", text, [run], experimenter.place(jump))
    branches = (each for each in program.all(n.If) if not isinstance(each.then, n.Jump))
    for branch in islice(branches, _MOST_OF_A_KIND):
        what = f"`if` at {experimenter.place(branch)}"
        taken = Splice(*branch.span, (branch.then.span,))
        if passes(
            run := experimenter.run_with(f"the branch of the {what} made unconditional", taken)
        ):
            text = f"The {what} is needed: with its branch made unconditional, the kernel passes."
            yield finding("control", text, [run], experimenter.place(branch))


def needed_arguments(experimenter: Experimenter) -> Iterator[Finding]:
    if not (kernel := experimenter.case.function):
        return
    parameters = kernel.declarator.parameters
    unused = [each for each in parameters if not each.symbol.uses]
    runs = [
        experimenter.run_with(f"without the argument `{each.symbol.name}`", s.delete_item(each))
        for each in dict.fromkeys([*unused[:1], *unused[-1:]])
    ]
    if runs and all(map(passes, runs)):
        text = (
            f"It needs {len(parameters)} arguments, though it never uses {len(unused)} of them: "
            f"with {len(parameters) - 1}, the kernel passes."
        )
        yield finding("arguments", text, runs, experimenter.place(kernel))
    for parameter in rewrites.written_structs(kernel):
        what = f"`{parameter.symbol.name}` at {experimenter.place(parameter)}"
        copy = rewrites.copied(experimenter.case.program, kernel, parameter)
        if passes(run := experimenter.run_with(f"a private copy of {what}", *copy)):
            text = f"The argument {what} must be used in place: with a private copy, it passes."
            yield finding("arguments", text, [run], experimenter.place(parameter))


def needed_names(experimenter: Experimenter) -> Iterator[Finding]:
    """Only for a build error, where a name can clash with one of the driver's."""
    if experimenter.failure.kind != Kind.COMPILE:
        return
    program = experimenter.case.program
    for declarator in names.clashing(program, experimenter.prober)[:_MOST_OF_A_KIND]:
        name = declarator.symbol.name
        place = experimenter.place(declarator)
        renamed = names.renamed(
            experimenter.case, {name: names.substitutes(experimenter.case)[name]}
        )
        if passes(run := experimenter.run(f"another name for `{name}`", renamed)):
            text = (
                f"The name `{name}` at {place} is needed: the driver defines a macro of that name, "
                "and with another name, the kernel passes."
            )
            yield finding("name", text, [run], place)


def needed_bulk(experimenter: Experimenter) -> Iterator[Finding]:
    case = experimenter.case
    if case.tokens < _LEAST_BULKY_TOKENS:
        return
    cuts = list(delete_statements(case))
    cuts += replace_expressions(case) if len(cuts) < 2 * _SAMPLED_CUTS else ()
    runs = []
    for cut in cuts[:: max(len(cuts) // _SAMPLED_CUTS, 1)][:_SAMPLED_CUTS]:
        if (lost := case.tokens - (smaller := case.edited(cut)).tokens) > 0:
            place = case.source.place(cut.splices[0].start)
            runs.append(experimenter.run(f"{lost} tokens fewer at {place}", smaller))
    valid = [run for run in runs if run["result"] != "is invalid"]
    if len(valid) > 2 and all(map(passes, valid)):
        text = (
            f"Sheer size may matter: it fails at {case.tokens:,} tokens, and passes after any one "
            f"of {len(valid)} cuts that are spread over the kernel."
        )
        yield finding("bulk", text, runs)
