"""Finds out which parts of a case its failure needs: steps, statements, arguments and names."""

from dataclasses import replace

from kreduce.case.case import Edit
from kreduce.case.launch import Write
from kreduce.execution.failures import Kind
from kreduce.passes import splices as s
from kreduce.passes.expressions import replace_expressions
from kreduce.passes.statements import delete_statements
from kreduce.passes.steps import in_place_of
from kreduce.report.experiments import names, rewrites
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Findings, finding, passes
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.source import Splice

_MOST_OF_A_KIND = 4
_MOST_STEPS = 8
# Most failures reduce to less than half as many tokens.
_LEAST_BULKY_TOKENS = 150
_SAMPLED_CUTS = 8


def needed_steps(experimenter: Experimenter) -> Findings:
    """Reports which of the steps before the launch are needed, and which need their own program."""
    case = experimenter.case
    if not (launch := experimenter.launch):
        return
    for number, step in list(enumerate(launch.steps, 1))[-_MOST_STEPS:]:
        if isinstance(step, Write):
            what = f"the write to `{step.content.name}`"
            function = None
        else:
            what = f"the launch of `{step.kernel}`"
            function = case.program.functions.get(step.kernel)
        place = experimenter.place(function) if function else None
        shorter = replace(case, launch=in_place_of(step, [], launch))
        text = f"Step {number}, {what}, must come first: without it, `{case.kernel}` passes."
        change = f"without step {number}"
        yield from experimenter.if_it_passes(change, shorter, "step", text, place, f"{what} first")
        if not isinstance(step, Write) and step.program:
            merged = replace(case, launch=in_place_of(step, [replace(step, program=None)], launch))
            change = f"step {number} from the same program"
            text = f"Step {number} needs a program of its own: with a single one, all passes."
            yield from experimenter.if_it_passes(change, merged, "step", text)


def needed_barriers(experimenter: Experimenter) -> Findings:
    barriers = [
        each
        for each in experimenter.program.all(n.ExpressionStatement)
        if each.expression and effect_of(each.expression) == "barrier"
    ]
    for barrier in barriers[:_MOST_OF_A_KIND]:
        yield from _needed_statement(experimenter, barrier, "barrier", "barrier")


def needed_control(experimenter: Experimenter) -> Findings:
    """Reports the jumps that cannot go, and the branches that cannot be made unconditional."""
    program = experimenter.program
    for jump in [each for each in program.all(n.Jump) if not each.value][:_MOST_OF_A_KIND]:
        yield from _needed_statement(experimenter, jump, f"`{jump.keyword}`", "control")
    branches = [each for each in program.all(n.If) if not isinstance(each.then, n.Jump)]
    for branch in branches[:_MOST_OF_A_KIND]:
        place = experimenter.place(branch)
        what = f"`if` at {place}"
        yield from experimenter.if_it_passes(
            f"the branch of the {what} made unconditional",
            Splice(*branch.span, (branch.then.span,)),
            "control",
            f"The {what} is needed: with its branch made unconditional, the kernel passes.",
            place,
            f"the {what}",
        )


def _needed_statement(
    experimenter: Experimenter, statement: n.Statement, name: str, topic: str
) -> Findings:
    place = experimenter.place(statement)
    text = f"The {name} at {place} is needed: without it, the kernel passes."
    what = f"the {name} at {place}"
    splice = s.delete_statement(statement)
    return experimenter.if_it_passes(f"without {what}", splice, topic, text, place, what)


def needed_arguments(experimenter: Experimenter) -> Findings:
    """Reports whether unused arguments are needed, and which structs must be used in place."""
    case = experimenter.case
    if not (kernel := case.function):
        return
    parameters = kernel.declarator.parameters
    unused = [each for each in parameters if not each.symbol.uses]
    runs = [
        experimenter.run(f"without the argument `{each.symbol.name}`", s.delete_item(each))
        for each in dict.fromkeys(unused[:1] + unused[-1:])
    ]
    if runs and all(map(passes, runs)):
        text = (
            f"It needs {len(parameters)} arguments, though it never uses {len(unused)} of them: "
            f"with {len(parameters) - 1}, the kernel passes."
        )
        need = f"{len(parameters)} arguments"
        yield finding("arguments", text, runs, experimenter.place(kernel), need=need)
    for parameter in rewrites.written_structs(kernel):
        place = experimenter.place(parameter)
        what = f"`{parameter.symbol.name}` at {place}"
        yield from experimenter.if_it_passes(
            f"a private copy of {what}",
            case.edited(Edit(rewrites.copied(case.program, kernel, parameter))),
            "arguments",
            f"The argument {what} is needed: with a private copy in its place, it passes.",
            place,
            f"direct use of the struct argument {what}",
        )


def needed_names(experimenter: Experimenter) -> Findings:
    """Reports the names that cause a build error, since they clash with a macro of the driver."""
    if experimenter.failure.kind != Kind.COMPILE:
        return
    case = experimenter.case
    for declarator in names.clashing(case.program, experimenter.prober)[:_MOST_OF_A_KIND]:
        name = declarator.symbol.name
        place = experimenter.place(declarator)
        yield from experimenter.if_it_passes(
            f"another name for `{name}`",
            names.renamed(case, {name: names.substitutes(case)[name]}),
            "name",
            f"The name `{name}` at {place} is needed: the driver defines a macro of that name, "
            "and with another name, the kernel passes.",
            place,
            f"the name `{name}` at {place}, which the driver defines as a macro",
        )


def needed_bulk(experimenter: Experimenter) -> Findings:
    """Reports that sheer size may matter, if a large case passes after any of several cuts."""
    case = experimenter.case
    if case.tokens < _LEAST_BULKY_TOKENS:
        return
    cuts = list(delete_statements(case))
    if len(cuts) < 2 * _SAMPLED_CUTS:
        cuts += replace_expressions(case)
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
