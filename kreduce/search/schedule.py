"""The passes, in the order in which they are tried."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kreduce.case.case import Case, Edit
from kreduce.passes import declarations, expressions, inlining, statements, text


@dataclass(frozen=True)
class Pass:
    edits: Callable[[Case], Iterable[Edit]]
    # Its edits seldom lose a failure, so all are tried at once before any is tried alone.
    is_safe: bool = False

    @property
    def name(self) -> str:
        return self.edits.__name__.replace("_", " ")


# These delete only what nothing uses.
CLEAN_UP = (
    Pass(declarations.delete_unused, is_safe=True),
    Pass(declarations.delete_unused_parameters, is_safe=True),
)

# A pass is tried only when those before it can do no more: coarse cuts come before fine ones.
PASSES = (
    Pass(text.delete_comments, is_safe=True),
    *CLEAN_UP,
    Pass(text.delete_chunks),
    Pass(text.delete_conditionals),
    Pass(statements.delete_statements),
    Pass(declarations.delete_functions),
    Pass(expressions.replace_large_expressions),
    Pass(declarations.delete_variables),
    Pass(statements.unwrap_branches),
    Pass(statements.unwrap_loops),
    Pass(statements.unwrap_blocks, is_safe=True),
    Pass(expressions.unwrap_parentheses, is_safe=True),
    Pass(declarations.delete_annotations, is_safe=True),
    Pass(inlining.inline_typedefs, is_safe=True),
    Pass(declarations.delete_fields, is_safe=True),
    Pass(expressions.replace_expressions),
    Pass(declarations.delete_parameters),
    Pass(inlining.inline_functions),
    Pass(inlining.inline_variables),
    Pass(statements.hoist_calls),
    Pass(expressions.delete_initializers),
    Pass(expressions.simplify_accesses),
    Pass(text.delete_list_items),
    Pass(text.delete_brackets),
    Pass(text.delete_lines),
    Pass(text.delete_words),
    Pass(text.delete_tokens),
    Pass(text.delete_blanks, is_safe=True),
)
