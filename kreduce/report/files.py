"""The names that a report takes in an output folder."""

from kreduce.report import answer, bundle, pages, repro
from kreduce.report.reporter import Wishes


def report_files(wishes: Wishes) -> list[str]:
    names = [answer.FILE, pages.MARKDOWN, pages.HTML, repro.FILE]
    if wishes.experiments:
        names.append(bundle.PATCH)
    if wishes.zip:
        names.append(bundle.ANONYMIZED_ARCHIVE if wishes.anonymize else bundle.ARCHIVE)
    return names
