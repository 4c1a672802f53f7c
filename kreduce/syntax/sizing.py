"""Quick measures of size let too large a source be refused before pcpp spends long on it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kreduce.syntax.macro_lexer import MacroToken

_NOT_CODE = re.compile(
    r'("(?:\\.|[^"\\\n])*+")|//[^\n]*|/\*.*?(?:\*/|\Z)|#(?:\\\n|[^\n])*+', re.DOTALL
)


def code_size(text: str) -> int:
    """Counts the characters outside comments, directives and white space."""
    code = _NOT_CODE.sub(lambda found: found[1] or "", text)
    return len(code) - sum(map(code.count, " \t\n"))


class ExpansionSize:
    """This gives a lower bound on the size of an expansion, by ignoring macros' arguments."""

    def __init__(self, macros: Mapping[str, Any]) -> None:
        self._macros = macros
        self._sizes: dict[str, int] = {}

    def of(self, tokens: Sequence[MacroToken], parameters: Sequence[str] = ()) -> list[int]:
        """Returns the least size of each token's expansion, skipping white space."""
        words = [token.value for token in tokens if token.type != "CPP_WS"]
        sizes = []
        depth = 0  # the nesting of the brackets around a macro's arguments
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            macro = self._macros.get(word)
            size = 0
            if depth:
                depth += (word == "(") - (word == ")")
                depth = 0 if depth == 1 else depth
            elif word in parameters or "##" in (before, word, after):
                depth = int(after == "(")  # it may turn out to name a macro
            elif macro is None or (macro.arglist is not None and after != "("):
                size = len(word)
            else:
                size = self._of_macro(word)
                depth = int(after == "(")
            sizes.append(size)
        return sizes

    def _of_macro(self, name: str) -> int:
        if name not in self._sizes:
            self._sizes[name] = 0  # a macro does not expand inside itself
            macro = self._macros[name]
            self._sizes[name] = sum(self.of(macro.value, macro.arglist or ()))
        return self._sizes[name]
