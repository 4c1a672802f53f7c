"""Holds the flags that say what a report should contain."""

from dataclasses import dataclass

from kreduce.report import bundle, pages, repro, saved_report
from kreduce.storage.file_names import ANONYMIZED_ARCHIVE, ARCHIVE, PASSING


@dataclass(frozen=True)
class ReportOptions:
    """These options say what the user wants of a report."""

    experiments: bool = True
    anonymize: bool = False
    zip: bool = False
    fresh: bool = False  # Nothing that an earlier command has found is used.
    packs_if_stopped: bool = False  # A bundle is written even if the budget ends the experiments.

    @property
    def is_for_a_vendor(self) -> bool:
        return self.anonymize or self.zip

    @property
    def files(self) -> list[str]:
        """Returns the names that the report takes in an output folder."""
        names = [saved_report.FILE, pages.MARKDOWN, pages.HTML, repro.FILE]
        if self.experiments:
            names += [bundle.PATCH, PASSING]
        if self.zip:
            names.append(ANONYMIZED_ARCHIVE if self.anonymize else ARCHIVE)
        return names
