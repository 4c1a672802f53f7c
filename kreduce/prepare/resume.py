"""The case that an earlier run left in the output folder."""

from kreduce.case.case import Case
from kreduce.case.reader import LaunchFile
from kreduce.errors import InputError
from kreduce.syntax.files import read_text
from kreduce.syntax.lexer import code_tokens
from kreduce.syntax.program import Program
from kreduce.syntax.source import Source
from kreduce.trials.folder import KERNEL, LAUNCH, OutputFolder


def saved_case(folder: OutputFolder, original: Case) -> Case | None:
    if not folder.has_case:
        return None
    try:
        tokens, marks = code_tokens(read_text(folder.path / KERNEL)), folder.saved_marks()
        parts = ((f"\n{token.text}", mark) for token, mark in zip(tokens, marks, strict=True))
        program = Program(Source.join(parts, original.source.places))
        kernel = program.kernels[original.kernel]
        launch = LaunchFile.load(folder.path / LAUNCH).launch(program, kernel)
    except (InputError, KeyError, ValueError):  # its data files, say, were removed
        return None
    return Case(program.source, original.kernel, launch, original.options).formatted()
