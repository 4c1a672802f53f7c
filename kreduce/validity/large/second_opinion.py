"""Keeps a bug of the quick reference from being put down to the device.

This is for launches whose work-groups depend on each other, so that none can be looked at alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kreduce.case.case import Case
from kreduce.validity.large.review import Buffers, Run, first_output, mixed
from kreduce.validity.outputs import unexcused_differences, wrong_numbers
from kreduce.validity.reference import Approval, Reviewed


@dataclass
class SecondOpinion:
    """Clears the wrong values that a slower reference gives too."""

    case: Case
    quick: Approval
    tolerance: float
    other_references: Sequence[Run]

    def __call__(self, output: Buffers) -> Reviewed:
        launch = self.case.launch
        expected = self.quick.expected
        assert launch and expected
        terms = launch, output, expected, self.tolerance
        wrong = {each.buffer for each in unexcused_differences(*terms, self.quick.alternatives)}
        cleared = dict(output)
        for each in launch.passed:
            if each.name in wrong and self._other:
                runs = output[each.name], self._other[each.name], self.tolerance
                agrees = np.flatnonzero(~wrong_numbers(each, *runs).any(axis=1))
                cleared[each.name] = mixed(each, output[each.name], expected[each.name], agrees)
        return Reviewed(cleared)

    @cached_property
    def _other(self) -> Buffers | None:
        return first_output(self.other_references, self.case)
