"""This rewrite makes the reference count how often each branch and each loop's body runs.

Each gets a call of an empty function of its own, since Oclgrind counts calls by name anyway.
"""

from collections.abc import Iterator

from kreduce.case.facts import branches_of
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice

PREFIX = "kreduce_at_"


def count_visits(program: Program) -> Iterator[Splice]:
    branches = list(branches_of(program))
    names = dict.fromkeys(name for name, _ in branches)
    yield Splice(0, 0, tuple(f"void {PREFIX}{name}(void) {{}}\n" for name in names))
    for name, branch in branches:
        yield branch.replaced_by(f"{{ {PREFIX}{name}();", branch.span, "}")
