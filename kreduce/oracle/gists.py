"""Takes out of a driver's message all that the kernel determines: its types and its names.

What is left is the message's gist. Two kernels that meet one bug of a compiler give one gist.
"""

import re
from collections.abc import Container

from kreduce.execution.driver_messages import without_numbers
from kreduce.syntax import grammar

_TYPE_WORDS = {
    *grammar.SCALARS,
    *grammar.SCALAR_ALIASES,
    *grammar.OPAQUE_TYPES,
    *grammar.IMAGE_DIMENSIONS,
    *grammar.ADDRESS_SPACES,
    *grammar.ACCESS_QUALIFIERS,
    *("void", "bool", "signed", "unsigned", "struct", "union", "enum"),
    *("const", "volatile", "restrict", "__attribute__", "ext_vector_type", "address_space"),
}
_WORD = re.compile(r"[A-Za-z_$][\w$]*")
_TAG = re.compile(r"\b(?:struct|union|enum) [\w$]+")
_VECTOR = re.compile(rf"(?:{'|'.join(grammar.SCALARS)})\d+")
# An assertion quotes the driver's own code.
_ASSERTION = re.compile(r"\bassert(?:ion)?\b", re.IGNORECASE)
# Where a name is unknown or is taken already, that very name is the bug.
_ABOUT_A_NAME = re.compile(r"redefin|redeclar|conflicting|undeclared|unknown type|reserved|macro")
_ASIDE = re.compile(
    r" \((?:aka '[^']*'|vector of \d+ '[^']*' values)\)|; (?:did you mean|take the address|remove|"
    r"dereference) .*|\((?:unnamed|anonymous)[^()]*\)"
)
_QUOTED = re.compile(r"(?<!\w)(['\"‘`])([^'\"‘’`]*)['\"’]")  # noqa: RUF001
_MANGLED = re.compile(r"\b_ZL?(\d+)(\w+)")
_NAMED = re.compile(r"(@|\b(?:[Ff]unction|[Kk]ernel|[Ss]ymbol|[Vv]ariable):? +|_kernel_)([\w$]+)")
_LLVM_SCALAR = r"(?:i\d+|half|float|double|ptr|%(?:struct|union|opencl)\.[\w.]+)"
_LLVM = {
    # The node's operands follow its operation.
    r"(Cannot select: ).*?= ([\w:]+).*": r"\1\2",
    r"%?(llvm(?:\.[a-z_]\w*?)+?)(?:\.(?:p\d+)?(?:v\d+)?(?:[if]\d+)?)*(?![\w.])": r"\1",
    r" addrspace\(\d+\)": "",
    rf"[<\[]\d+ x (?:[<\[]\d+ x )*{_LLVM_SCALAR}\**[>\]]+\**": "T",
    rf"(?<!\w)(?:{_LLVM_SCALAR}(?! free)|(?:v\d+)?[if]\d+)(?!\w)\**": "T",
}


def gist_of(line: str, own_names: Container[str]) -> str:
    """`own_names` are the names that the kernel's source declares."""
    if _ASSERTION.search(line) or _ABOUT_A_NAME.search(line):
        return without_numbers(_ASIDE.sub("", line))

    def is_incidental(word: str) -> bool:
        return word in own_names or word in _TYPE_WORDS or bool(_VECTOR.fullmatch(word))

    def unquoted(quoted: re.Match[str]) -> str:
        words = _WORD.findall(quoted[2])
        kept = [word for word in _WORD.findall(_TAG.sub("", quoted[2])) if not is_incidental(word)]
        return quoted[0] if kept == words else f"'{' '.join(kept) or 'T'}'"

    def unnamed(named: re.Match[str]) -> str:
        name = named[2].removesuffix("_workgroup")
        return f"{named[1]}T" if name in own_names else named[0]

    def demangled(mangled: re.Match[str]) -> str:
        name = mangled[2][: int(mangled[1])]
        return "T" if name in own_names else name

    line = _MANGLED.sub(demangled, _ASIDE.sub("", line))
    line = _NAMED.sub(unnamed, _QUOTED.sub(unquoted, line))
    for pattern, replacement in _LLVM.items():
        line = re.sub(pattern, replacement, line)
    return without_numbers(line)
