"""These rewrites give an operation other results wherever its result is undefined."""

import re
from collections.abc import Iterator
from itertools import chain

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.access import changes_it
from kreduce.syntax.source import Splice
from kreduce.syntax.types import INT, Number
from kreduce.validity.addresses import shown_addresses
from kreduce.validity.checks import ARITHMETIC, Fault
from kreduce.validity.sites import at_start_of
from kreduce.validity.static import opaque_places
from kreduce.validity.undefined.arithmetic import implicit_conversions
from kreduce.validity.undefined.finding import operations_in, rewritable, unsequenced_expressions
from kreduce.validity.undefined.operation import Operation, lanes_of
from kreduce.validity.variants.addresses import other_addresses

_FORMAT_WARNING = re.compile(r"format|specifier\b(?! missing)|modifier|'%'|field (width|prec)")
# printf converts an int to the type that `h` or `hh` names.
_NARROWED_BY_PRINTF = re.compile(
    r"specifies type '(unsigned )?(char|short)' .* '(unsigned |u)?int'"
)
_CHANGE = re.compile(r"\+\+|--|([-+*/%&|^]|<<|>>)?=")
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")


def other_outcomes(case: Case, fault: Fault) -> Iterator[list[Splice]]:
    """Yields rewrites under which a tolerated fault turns out otherwise.

    One empty rewrite says that the fault cannot change the output by itself. None at all says
    that it cannot be rewritten, and so may matter. A fault without a place stands for all lines.
    """
    if _is_gone(case, fault):
        yield []
    elif fault.check == "pointer-cast":
        yield from other_addresses(case.program)
    elif fault.check == "warnings" and "unsequenced" in fault.text:
        yield from _other_sequences(case, fault)
    elif fault.check == "warnings" and _NARROWED_BY_PRINTF.search(fault.text):
        yield []
    elif fault.check == "warnings" and _FORMAT_WARNING.search(fault.text):
        calls = (each for each in case.program.all(n.Call) if n.builtin_called(each) == "printf")
        # A call stays, since only a source that has one has a printed text to compare.
        yield [call.replaced_by('printf("")') for call in calls if _covers(case, fault, call)]
    elif fault.check in ("warnings", "assumed-alignment"):
        yield []  # the other checks see what comes of it in a run
    else:
        yield from _other_results(case, fault)


def _is_gone(case: Case, fault: Fault) -> bool:
    """Tells whether a candidate has lost all code that could have an inherited fault."""
    program = case.program
    if opaque_places(program) or not fault.place:
        return False
    if fault.check == "pointer-cast":
        return not any(shown_addresses(program))
    if fault.check == "warnings" and "unsequenced" in fault.text:
        changes = (token for token in program.tokens if _CHANGE.fullmatch(token.text))
        return all(case.source.place(token.start) != fault.place for token in changes)
    return fault.check in ARITHMETIC and not _operations_of(case, fault)


def _operations_of(case: Case, fault: Fault) -> list[Operation]:
    candidates = operations_in(case)
    if fault.check == "float-to-int" and fault.place is None:
        candidates += rewritable(case.program, implicit_conversions(case.program))
    return [o for o in candidates if o.check == fault.check and _is_at(case, fault, o.node)]


def _is_at(case: Case, fault: Fault, node: n.Node) -> bool:
    return fault.place in (None, case.source.place(node.start))


def _covers(case: Case, fault: Fault, whole: n.Node) -> bool:
    return any(_is_at(case, fault, node) for node in whole.walk())


def _other_results(case: Case, fault: Fault) -> Iterator[list[Splice]]:
    found = _operations_of(case, fault)
    if not (found and all(each.others for each in found)):
        return
    for index in range(max(len(each.others) for each in found)):
        yield [_giving(each, each.others[index % len(each.others)]) for each in found]
    if fault.check == "signed-overflow" and (flips := list(chain(*map(_flipping, found)))):
        yield flips


def _giving(operation: Operation, other: str) -> Splice:
    """Puts another value in the lanes that are undefined, or skips a call that has no result."""
    type_ = operation.type
    if not isinstance(type_, Number):
        return operation.rewritten(f"if (!({operation.is_undefined}))")
    value = f"({type_.scalar}){other}"
    if len(operation.conditions) == 1:
        choice = f"{operation.is_undefined} ? ({type_})({value}) : ("
        return operation.rewritten(result=(choice, *operation.result, ")"))
    changes = "".join(
        f"if ({condition}) kreduce_result{lane} = {value};"
        for condition, lane in zip(operation.conditions, lanes_of(type_), strict=True)
    )
    start = f"({{ {type_} kreduce_result = ("
    return operation.rewritten(
        result=(start, *operation.result, f"); {changes} kreduce_result; }})")
    )


def _flipping(operation: Operation) -> Iterator[Splice]:
    """Inverts the comparisons of a result that has overflowed.

    A compiler takes `a + 1 > a` to hold, although no value of the sum would make it so.
    """
    function = n.function_of(operation.node)
    comparisons = list(_comparisons_of(operation.node))
    if not (function and comparisons):
        return
    flag = f"kreduce_overflow_{operation.node.start}_{operation.node.end}"
    yield at_start_of(function, f"int {flag} = 0;")
    yield operation.rewritten(f"{flag} = {operation.is_undefined};")
    for each in comparisons:
        yield each.replaced_by(
            "({ int kreduce_holds =", each.span, f"; kreduce_holds ^ {flag}; }})"
        )


def _comparisons_of(value: n.Node, may_be_stored: bool = True) -> Iterator[n.Binary]:
    """Yields the comparisons that a value reaches by arithmetic and through one variable."""
    if may_be_stored and isinstance(target := n.changed_by(value), n.Identifier):
        yield from _comparisons_after(value, target.symbol)
    match user := value.parent:
        case n.Binary() if user.operator in _COMPARISONS and user.type == INT:
            yield user
        case n.Binary(operator="+" | "-" | "*" | "/") | n.Unary(operator="-"):
            yield from _comparisons_of(user, may_be_stored)
        case n.Parenthesized() | n.Cast() | n.Assignment(operator="="):
            yield from _comparisons_of(user, may_be_stored)
        case n.Result(parent=n.Block(parent=n.Node() as whole)):
            yield from _comparisons_of(whole, may_be_stored)
        case n.Declarator() if may_be_stored:
            yield from _comparisons_after(user, user.symbol)


def _comparisons_after(store: n.Node, variable: n.Symbol | None) -> Iterator[n.Binary]:
    """Follows a variable from a store up to the next statement in the text that changes it."""
    if not variable:
        return
    for use in variable.uses:
        if use.start >= store.end and n.function_of(use) is n.function_of(store):
            if changes_it(use, variable):
                return
            yield from _comparisons_of(use, may_be_stored=False)


def _other_sequences(case: Case, fault: Fault) -> Iterator[list[Splice]]:
    """Skips each statement with an unsequenced change, or alters such an expression's value."""
    splices = []
    for whole in unsequenced_expressions(case.program):
        if not _covers(case, fault, whole):
            continue
        if isinstance(whole.parent, n.ExpressionStatement):
            splices.append(whole.replaced_by("0"))
        elif isinstance(whole.type, Number) and whole.type.lanes == 1:
            splices.append(whole.replaced_by("!(", whole.span, ")"))
        else:
            return
    if splices:
        yield splices
