"""Makes help fit a screen, and lets `reduce` be given without its name."""

import os
import re
from itertools import takewhile
from typing import Any

from typer import Exit, echo
from typer.core import TyperCommand, TyperGroup

from kreduce.errors import InputError, suggest
from kreduce.syntax import lookalikes

HELP_ALL = "--help-all"
_MOST_SHOWN = 12
_COMMON = {
    *("source", "command", "output", "device", "budget", "oracle"),
    *("launch", "fresh", "zip_", "reduce", "kernel", "baseline", "update_baseline", "check_only"),
}
_SHORTER = {"install_completion": "Set up tab completion.", "show_completion": "Print its script."}


def _refuse_lookalikes(args: list[str]) -> None:
    """Refuses a pasted word, which would else be taken for a file's name or join two flags."""
    own = list(takewhile(lambda word: word != "--", args))
    if own == args and args[:1] == ["capture"]:  # The program's words begin with a plain one.
        own = list(takewhile(lambda word: not re.match(r"[\w./]", word), args[1:]))
    for word in own:
        if complaint := lookalikes.in_free_text(word):
            raise InputError(f"{lookalikes.shown(word)}: {complaint}")


class Command(TyperCommand):
    """A command whose help shows only the common flags, unless --help-all is given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        if [each.name for each in given].count("icd") > 1 and not ctx.resilient_parsing:
            raise InputError("--icd is given twice, but one driver is tested at a time; drop one")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        is_short = len(self.params) > _MOST_SHOWN and not ctx.meta.get(HELP_ALL)
        shown = [each for each in self.params if each.name in _COMMON or not is_short]
        rows = [row for each in shown if (row := each.get_help_record(ctx))]
        if is_short:
            rows.append((HELP_ALL, f"Show {len(self.params) - len(shown)} more flags."))
        formatter.write_paragraph()
        formatter.write_dl([(f"  {flag}", text) for flag, text in rows], col_max=22)


class CommandGroup(TyperGroup):
    """The group of all commands. A first word that is no command is taken for `reduce`'s."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _refuse_lookalikes(args)
        own = {name for each in self.get_params(ctx) for name in each.opts}
        if args and args[0] not in self.commands and args[0] not in own:
            if not ctx.resilient_parsing:
                self._refuse_a_typo(args[0])
            args = ["reduce", *args]
        # A captured program's own flags come after its name.
        flags = set(
            takewhile(lambda word: word != "--", args[: 2 if args[:1] == ["capture"] else None])
        )
        if args and not ctx.resilient_parsing and flags & {HELP_ALL, *ctx.help_option_names}:
            # Help comes before parsing, since loading typer's converters takes a fifth of a second.
            ctx.meta[HELP_ALL] = HELP_ALL in flags
            command = self.commands.get(args[0])
            inner = command.context_class(command, ctx, args[0]) if command else ctx
            echo(inner.get_help())
            raise Exit
        return super().parse_args(ctx, args)

    def _refuse_a_typo(self, word: str) -> None:
        shown = [name for name, command in self.commands.items() if not command.hidden]
        is_a_path = not word.isalpha() or os.path.lexists(word)
        if not is_a_path:
            raise InputError(f"{word}: no such command or file; {suggest(word, shown)}")

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for each in self.params:
            vars(each)["help"] = _SHORTER.get(str(each.name), vars(each)["help"])
        super().format_options(ctx, formatter)
