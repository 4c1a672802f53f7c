"""The names that a report takes in an output folder."""

from kreduce.report import bundle, pages, repro, saved_report
from kreduce.report.reporter import ReportOptions


def report_files(options: ReportOptions) -> list[str]:
    names = [saved_report.FILE, pages.MARKDOWN, pages.HTML, repro.FILE]
    if options.experiments:
        names.append(bundle.PATCH)
    if options.zip:
        names.append(bundle.ANONYMIZED_ARCHIVE if options.anonymize else bundle.ARCHIVE)
    return names
