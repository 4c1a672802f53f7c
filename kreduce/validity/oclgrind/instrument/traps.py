"""Traps end a run on Oclgrind at once, with the line at which they were reached."""

import re

_MARKER = re.compile(r"/\* trap (\S+) \*/")


def trap(check: str) -> str:
    """Returns a trap statement on a line of its own, so that the reported line names the check."""
    return f"\n/* trap {check} */ __builtin_unreachable();\n"


def trap_if(condition: str, check: str) -> str:
    return f"if ({condition}) {{ {trap(check)} }}"


# clang's sanitizer sees the conversions that are implicit, but cannot say where. Its trap mode
# uses an instruction that Oclgrind lacks, hence the handler.
SANITIZER_OPTIONS = (
    "-fsanitize=float-cast-overflow",
    "-fsanitize-recover=float-cast-overflow",
    "-fsanitize-minimal-runtime",
)
SANITIZER_HANDLER = (
    f"void __ubsan_handle_float_cast_overflow_minimal(void) {{ {trap('implicit')} }}\n"
)


def check_trapped_at(line: str) -> str | None:
    marker = _MARKER.search(line)
    return marker[1] if marker else None
