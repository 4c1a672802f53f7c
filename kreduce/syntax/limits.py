"""These limits bound the source that kreduce takes. docs/limits.md states them."""

import gc
import sys

MAX_SOURCE_BYTES = 2_000_000  # after preprocessing
MAX_FILE_BYTES = 8_000_000  # before it, with comments and disabled code
MAX_NESTING = 256
MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 10_000
MAX_MACRO_TOKENS = 200_000  # tokens that one use of a macro may pass through


def allow_deep_recursion() -> None:
    """Makes room for MAX_NESTING brackets, and for chains such as `else if` or `a + b + ...`.

    Calls between Python functions use no C stack since Python 3.11, so this cannot overflow it.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))


def collect_garbage_seldom() -> None:
    """Syntax trees are many small objects: by default, collecting takes a third of a parse."""
    gc.set_threshold(100_000)
