"""This rewrite gives each float operation the other results that OpenCL allows it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from kreduce.case.case import Case
from kreduce.case.launch import Image, Sampler
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Splice
from kreduce.syntax.types import Number
from kreduce.validity import sites
from kreduce.validity.variants.accuracy import Accuracy, Bound
from kreduce.validity.variants.contraction import contraction_switches, reaches_a_sum
from kreduce.validity.variants.float_functions import FUSED, FloatFunctions, Operation, Sample
from kreduce.validity.variants.places import (
    address_saved,
    has_reinterpretation,
    pointer_like,
    without_swizzles,
)

_ARITHMETIC = ("+", "-", "*", "/")
_SHOWS_BITS = re.compile(r"as_\w+|signbit|copysign|bitselect|printf")
_INEXACT_SAMPLING = frozenset({"CLK_FILTER_LINEAR", "CLK_NORMALIZED_COORDS_TRUE"})
_IMAGES = grammar.ACCURACY["images"]


class Rounding:
    """Rewrites a case so that a `Sample` decides all that is open about its floats."""

    def __init__(self, case: Case, accuracy: Accuracy) -> None:
        self._case = case
        self._program = program = case.program
        self._accuracy = accuracy
        self._functions = FloatFunctions(accuracy)
        self._switches = contraction_switches(program)
        self._shows_bits = _may_show_bits(program)
        self._sites = count()
        # Parents come first, so that of two splices on one span the parent's is outside.
        self.splices = [
            splice
            for node in _near_floats(program)
            if not sites.must_be_constant(program, node) or isinstance(node, n.Declarator)
            for splice in self._rewrite(node)
        ]

    def under(self, sample: Sample) -> list[Splice]:
        return [Splice(0, 0, (sample.macros, self._functions.text)), *self.splices]

    def orderings(self) -> Iterator[Splice]:
        """Turns each `==` of floats into `<`, which shows whether rounding can make them equal.

        Those that end a loop stay.
        """
        in_loops = {node for loop in self._program.all(n.Loop) for node in loop.walk()}
        for node in self._program.all(n.Binary):
            has_floats = self._float_type(node.left) or self._float_type(node.right)
            is_equality = has_floats and node.operator in ("==", "!=")
            if is_equality and not (node in in_loops and _may_end_a_loop(node)):
                order = "<" if node.operator == "==" else ">="
                yield node.replaced_by("((", node.left.span, f") {order} (", node.right.span, "))")

    def _rewrite(self, node: n.Node) -> Iterator[Splice]:
        match node:
            case n.Binary(_, operator, left, right) if operator in _ARITHMETIC:
                if call := self._operator(node, operator, left, right):
                    yield node.replaced_by(call[0], left.span, ",", right.span, call[1])
            case n.Assignment(_, operator, target, value) if operator[:-1] in _ARITHMETIC:
                if call := self._operator(node, operator[:-1], target, value):
                    yield node.replaced_by(*_assigned(target, (call[0], ",", value.span, call[1])))
            case n.Call() if n.builtin_called(node):
                yield from self._builtin(node)
            case n.Identifier(symbol=None, text="NAN") if self._shows_bits:
                nan = Operation(None, Number("float"), (), Bound(), makes_nans=True)
                name = self._functions.for_a_result(nan)
                yield node.replaced_by(f"{name}(", node.span, f", {next(self._sites)})")
            case _:
                for operand in _tested_or_converted(node):
                    if not sites.must_be_constant(self._program, operand):
                        yield from self._operand(operand)

    def _operand(self, value: n.Expression) -> Iterator[Splice]:
        if (type_ := self._float_type(value)) and (name := self._functions.for_an_operand(type_)):
            yield value.replaced_by(f"{name}((", value.span, f"), {next(self._sites)})")

    def _operator(
        self, node: n.Expression, operator: str, left: n.Expression, right: n.Expression
    ) -> tuple[str, str] | None:
        """Returns the text before and after the operands of the call that replaces an operator."""
        floats = list(filter(None, map(self._float_type, (left, right))))
        if not (floats and isinstance(left.type, Number) and isinstance(right.type, Number)):
            return None
        type_ = max(floats, key=lambda each: (each.lanes, each.size))
        bound = self._accuracy.bound(operator, type_, type_.lanes)
        if operator == "/" and _is_a_power_of_two(right):  # every compiler multiplies instead
            bound = self._accuracy.bound("*", type_, type_.lanes)
        if operator == "*" and not bound and self._may_contract(node) and reaches_a_sum(node):
            bound = Bound(either=FUSED)
        operation = Operation(operator, type_, (type_, type_), bound, self._shows_bits)
        name = self._functions.for_a_result(operation)
        return (f"{name}(", f", {next(self._sites)})") if name else None

    def _may_contract(self, node: n.Node) -> bool:
        states = [is_on for offsets, is_on in self._switches if node.start in offsets]
        return not states or states[-1] or self._accuracy.allows("contraction")

    def _builtin(self, call: n.Call) -> Iterator[Splice]:
        """Wraps a call, and saves its arguments on their way in, since the bound needs them."""
        saved = {
            f"kreduce_argument{index}": (argument, type_)
            for index, argument in enumerate(call.arguments[:3])
            if isinstance(type_ := self._float_type(argument) or argument.type, Number)
            and call.callee.text != "read_imagef"
        }
        operation = self._operation_of(call, tuple(type_ for _, type_ in saved.values()))
        if operation and (function := self._functions.for_a_result(operation)):
            before: Pieces = tuple(f"{type_} {name};" for name, (_, type_) in saved.items())
            rest = ", ".join((*saved, str(next(self._sites))))
            after = f"{function}(kreduce_given, {rest});"
            if call.callee.text == "sincos":
                cosine = call.arguments[-1]
                before += (f"{pointer_like(self._program, cosine)} kreduce_cosine;",)
                after = f"*kreduce_cosine = {function}(*kreduce_cosine, {rest} + 1); {after}"
                yield cosine.replaced_by("(kreduce_cosine =", cosine.span, ")")
            given = f"{operation.type} kreduce_given =", call.span
            yield call.replaced_by("({", *before, *given, f"; {after} }})")
            for name, (argument, _) in saved.items():
                yield argument.replaced_by(f"({name} =", argument.span, ")")
        if call.callee.text.startswith("read_image"):
            yield from self._coordinate(call)
        for argument in call.arguments:
            yield from self._operand(argument)

    def _operation_of(self, call: n.Call, operands: tuple[Number, ...]) -> Operation | None:
        name = call.callee.text
        if not (type_ := self._float_type(call)):
            return None
        if name == "read_imagef":
            return Operation(None, type_, (), self._bound_of_a_read(call))
        bound = self._accuracy.bound(name, type_, max((o.lanes for o in operands), default=1))
        is_computed = bound or grammar.LANEWISE.fullmatch(name)
        if not is_computed or re.fullmatch(grammar.ACCURACY["keeps_bits"], name):
            return None
        operation = Operation(None, type_, operands, bound, self._shows_bits)
        return replace(operation, is_collective=effect_of(call) == "collective")

    def _bound_of_a_read(self, call: n.Call) -> Bound:
        errors = []
        if any(isinstance(each, Image) and "NORM" in each.channel for each in self._details):
            errors.append(_IMAGES["normalized_channel"])
        if "CLK_FILTER_LINEAR" in self._sampling(call):
            errors.append(_IMAGES["filtered"])
        return Bound(tuple(errors))

    def _coordinate(self, call: n.Call) -> Iterator[Splice]:
        if (sampling := self._sampling(call)) and (type_ := self._float_type(call.arguments[2])):
            image, _, coordinate = call.arguments[:3]
            operands = type_, Number("int")
            error = Bound((f"{_IMAGES['coordinate']} / y",))
            name = self._functions.for_a_result(Operation(None, type_, operands, error))
            is_normalized = "CLK_NORMALIZED_COORDS_TRUE" in sampling
            width = ("get_image_width(", image.span, ")") if is_normalized else ("1",)
            yield coordinate.replaced_by(
                f"({{ {type_} kreduce_at =",
                coordinate.span,
                f"; {name}(kreduce_at, kreduce_at,",
                *width,
                f", {next(self._sites)}); }})",
            )

    def _sampling(self, read: n.Call) -> frozenset[str]:
        """Returns the settings without a defined precision that a read's sampler may have."""
        if len(read.arguments) < 3:
            return frozenset()
        sampler = n.bare(read.arguments[1])
        spelt: n.Node = sampler
        if isinstance(sampler, n.Identifier) and sampler.symbol:
            spelt = sampler.symbol.declarators[0].initializer or self._program.tree
        words = set(self._program.words_in(spelt.span))
        for each in self._details:
            if isinstance(each, Sampler) and spelt is self._program.tree:
                words.add(f"CLK_FILTER_{each.filter}")
                words.add(f"CLK_NORMALIZED_COORDS_{str(each.normalized).upper()}")
        return _INEXACT_SAMPLING & words

    @property
    def _details(self) -> list[object]:
        return [each.detail for _, launch in self._case.launches for each in launch.passed]

    def _float_type(self, node: n.Expression) -> Number | None:
        type_ = node.type
        if not (isinstance(type_, Number) and type_.is_float):
            return None
        if type_ == Number("double") and "-cl-single-precision-constant" in self._case.options:
            return type_ if _is_declared_double(node) else Number("float")
        return type_


def _near_floats(program: Program) -> list[n.Node]:
    """Lists the nodes that are floats or have a float as a child, parents first."""
    floats = [
        each
        for each in program.all(n.Expression)
        if isinstance(each.type, Number) and each.type.is_float
    ]
    near = {*floats, *(each.parent for each in floats)}
    return [node for node in program.nodes if node in near]


def _is_declared_double(node: n.Node) -> bool:
    """Tells whether an expression is a double for another reason than its literals."""
    match node:
        case n.Constant() | n.Identifier(symbol=None):
            return False
        case n.Expression(type=Number("double")):
            name = n.builtin_called(node)
            follows = isinstance(node, n.Parenthesized | n.Binary | n.Conditional) or (
                (isinstance(node, n.Unary) and node.operator in "+-")
                or (grammar.LANEWISE.fullmatch(name) and "double" not in name)
            )
            return not follows or any(map(_is_declared_double, node.children()))
    return False


def _assigned(target: n.Expression, call: Pieces) -> Pieces:
    """Spells a compound assignment as a plain one. The target goes in after the call's opening."""
    if not any(n.changed_by(node) or isinstance(node, n.Call) for node in target.walk()):
        return "(", target.span, "=", call[0], target.span, *call[1:], ")"
    whole, lanes = without_swizzles(target)
    place = f"(*kreduce_place){lanes}"
    return "({", *address_saved(whole), f"{place} =", call[0], place, *call[1:], "; })"


def _tested_or_converted(node: n.Node) -> list[n.Expression]:
    """Lists the operands of a node that is no arithmetic, but may treat a special value freely."""
    match node:
        case n.Binary(_, operator, left, right) if operator != ",":
            return [left, right]
        case n.Cast(operand=value) | n.Unary(operator="!" | "-", operand=value):
            return [value]
        case n.If(condition=value) | n.Loop(condition=value) | n.Conditional(condition=value):
            return [value] if value else []
        case n.Assignment(target=target, value=value) if target.type != value.type:
            return [value]
        case n.Declarator(initializer=n.Expression() as value) if node.symbol.type != value.type:
            return [value]
    return []


def _may_show_bits(program: Program) -> bool:
    names = map(n.builtin_called, program.all(n.Call))
    return has_reinterpretation(program) or any(map(_SHOWS_BITS.fullmatch, names))


def _is_a_power_of_two(node: n.Expression) -> bool:
    literal = n.bare(node)
    digits = isinstance(literal, n.Constant) and re.fullmatch(r"([\d.]+)[fF]?", literal.text)
    return bool(digits and digits[1].count(".") < 2 and math.frexp(float(digits[1]))[0] == 0.5)


def _may_end_a_loop(test: n.Expression) -> bool:
    """Tells whether a test in a loop is part of its head, or of an `if` that has a jump."""
    statement = next(outer for outer in test.ancestors() if isinstance(outer, n.Statement))
    jumps = isinstance(statement, n.If) and any(isinstance(s, n.Jump) for s in statement.walk())
    return isinstance(statement, n.Loop) or jumps
