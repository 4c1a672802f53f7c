"""The case that an earlier run left in the output folder."""

from dataclasses import replace

from kreduce.case.case import Case, Form
from kreduce.case.reader import LaunchFile
from kreduce.errors import InputError
from kreduce.syntax.files import read_verbatim
from kreduce.syntax.source import Source
from kreduce.trials.folder import KERNEL, LAUNCH, OutputFolder


def saved_case(folder: OutputFolder, original: Case) -> Case | None:
    if not folder.has_case:
        return None
    try:
        text, runs = read_verbatim(folder.path / KERNEL), folder.saved_marks()
        source = Source.from_runs(
            text[len(text) - sum(n for _, n in runs) :], runs, original.source.places
        )
        case = replace(original, source=source)
        if (kernel := case.expanded.function) and case.form != Form.TEXT:
            launch = LaunchFile.load(folder.path / LAUNCH).launch(case.expanded.program, kernel)
            case = replace(case, launch=launch)
    except (InputError, OSError, ValueError):  # its data files, say, were removed
        return None
    return case
