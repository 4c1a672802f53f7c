"""Takes a confirmed case to its report, and writes what is known even if the work is stopped."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from kreduce.case.case import Case
from kreduce.errors import InputError, OutOfTimeError
from kreduce.execution.background import Task
from kreduce.execution.failures import Kind
from kreduce.report import bundle, others
from kreduce.report.details import add_details, copy_details
from kreduce.report.experiments.drivers import driver_entries, on_other_devices
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import ExperimentResult, Findings
from kreduce.report.experiments.findings import searches
from kreduce.report.experiments.original import Original
from kreduce.report.experiments.privacy import SanitizedCase, anonymized, stripped
from kreduce.report.experiments.private_parts import private_parts
from kreduce.report.experiments.same_bug import NOT_COMPARED, Comparison, SameBug
from kreduce.report.experiments.threads import Gathering
from kreduce.report.experiments.workarounds import NoBaselineError, WorkaroundSearch
from kreduce.report.lanes import lane_entries
from kreduce.report.options import ReportOptions
from kreduce.report.pages import ReportData
from kreduce.report.result import CommandResult
from kreduce.report.saved_report import SavedReport
from kreduce.report.vendor import for_a_vendor
from kreduce.report.verification import NOT_RUN, Verification, Verifier, repro_files
from kreduce.storage.file_names import ANONYMIZED, ANONYMIZED_ARCHIVE, ARCHIVE
from kreduce.storage.folder import OutputFolder
from kreduce.syntax.files import read_text


@dataclass(frozen=True)
class _VendorsCase:
    """This is the case that a vendor gets, with its own repro.c."""

    sanitized: SanitizedCase
    repro_files: dict[str, bytes]
    verification: Verification


@dataclass
class Reporter:
    """A reporter runs the experiments that a case still lacks, and writes its report."""

    experimenter: Experimenter
    folder: OutputFolder
    result: CommandResult
    original: Original | None
    verifier: Verifier

    def __post_init__(self) -> None:
        self._case = self.experimenter.case
        self._saved = self.result.report = SavedReport.load(self.folder.path)
        # This is what the original does on the tested device, once this command knows it.
        self._baseline: ExperimentResult | None = None
        if self.original and (self.original.examined or self._is_the_original):
            self._baseline = "fails"

    def report(self, options: ReportOptions, other_bugs: Mapping[str, Case]) -> None:
        """Writes the report. `other_bugs` has a case for each other family of failure.

        Any run may take the machine down, so what is known is written before each stage.
        """
        self._begin(options.fresh)
        saved = self._saved
        has_ended = self.result.is_finished and not self.result.interrupted
        may_run = options.experiments and has_ended
        files = repro_files(self._for_repro())
        shared = None
        try:
            if may_run and dict(self._case.environment).keys() - saved.variables.keys():
                self._write(files)
                files = self._without_needless_variables(files)
            if may_run and not saved.repro["verified"]:
                saved.repro = self.verifier.verify(self._for_repro(), files)
            if has_ended and options.is_for_a_vendor:
                self._write(files)
                shared = self._prepare_for_a_vendor(options, files)
            if may_run and saved.is_complete:
                self._catch_up()
            elif may_run:
                self._write(files)
                self._compare()  # This comes first, since the vendor's files depend on it.
                ahead = others.confirming_runs(self.experimenter, other_bugs, saved)
                self._experiment(searches(self.experimenter, self.original), ahead)
        except OutOfTimeError:
            if options.packs_if_stopped and options.zip and not (shared or options.anonymize):
                shared = self._as_it_is(files)
            if options.packs_if_stopped and shared:
                self._share(shared, options, may_run=False)
            raise
        finally:
            try:
                confirms = may_run and saved.is_complete
                others.save_other_bugs(self.experimenter, other_bugs, self.folder, saved, confirms)
            finally:
                self._write(files)
        if shared:
            self._share(shared, options, may_run)

    @cached_property
    def _stripped(self) -> SanitizedCase:
        return stripped(self.experimenter)

    def _for_repro(self) -> Experimenter:
        """Leaves out the variables known to be needless, since users send this repro.c too."""
        case = self._case
        kept = tuple(pair for pair in case.environment if self._saved.variables.get(pair[0], True))
        if kept == case.environment:
            return self.experimenter
        return replace(self.experimenter, case=replace(case, environment=kept))

    def _without_needless_variables(self, before: dict[str, bytes]) -> dict[str, bytes]:
        """Finds out which variables the failure needs, and returns the files of a new repro.c."""
        needed = dict(self._stripped.experimenter.case.environment)
        self._saved.variables = {name: name in needed for name, _ in self._case.environment}
        if (files := repro_files(self._for_repro())) != before:
            self._saved.repro = NOT_RUN
        return files

    def _begin(self, fresh: bool) -> None:
        """Starts a new report, unless the saved one is about this very case on this device."""
        case = self._case
        old = self._saved
        subject = f"{case.digest} on {self.experimenter.device}"
        tokens = list(enumerate(case.program.tokens))
        firsts = {case.source.place(token.start): index for index, token in reversed(tokens)}
        texts = _texts({place.file for place in firsts}) if self.original else {}
        # Even a new comment moves the lines that findings and the patch name.
        has_moved = texts and sorted(texts.values()) != sorted(old.sources.values())
        if old.subject == subject and not has_moved and not fresh:
            return
        progress = self.experimenter.progress
        sizes = old.sizes
        if progress.sizes and not old.subject.startswith(case.digest):
            last = round(progress.seconds, 1), case.tokens
            sizes = [(0, progress.tokens_before), *progress.sizes, last]
        self._saved = self.result.report = SavedReport(
            job=old.job,
            subject=subject,
            others=old.others,
            sizes=sizes,
            survivors=[(*place, index) for place, index in sorted(firsts.items())],
            sources=texts,
            lanes=lane_entries(case),
            comparison=[NOT_COMPARED] if old.job and not self._is_the_original else [],
        )
        if not self.original:  # No new patch can be made without it.
            self.folder.set_attachment_aside(bundle.PATCH)
        self.folder.detach(lambda name: not name.startswith((f"{others.FOLDER}/", ".")))

    def _catch_up(self) -> None:
        """Adds to a complete report what this command has and an earlier one lacked."""
        saved = self._saved
        new = list(on_other_devices(self.experimenter, self.original, saved.findings))
        replaced = {each["runs"][0]["change"] for each in new}
        kept = (f for f in saved.findings if replaced.isdisjoint(r["change"] for r in f["runs"]))
        saved.findings = [*kept, *new]
        if saved.no_workaround and self.original:
            self._experiment([], [])
        elif new and self.original:
            saved.is_complete = False
            self._compare()
            saved.is_complete = True
        add_details(saved, self.experimenter, self.verifier)

    def _experiment(self, subjects: Sequence[Findings], ahead: Sequence[Task]) -> None:
        """Makes the findings and the workarounds. Tasks of `ahead` are only for spare cores."""
        saved = self._saved
        saved.is_complete = False
        search = self._workaround_search()
        findings = Gathering(subjects)
        workarounds = Gathering(search.searches() if search else ())
        details: Task = partial(add_details, saved, self.experimenter, self.verifier)
        tasks = [*findings.tasks, *workarounds.tasks, details]
        if self.experimenter.jobs > 1:  # The original's runs take longest, so they begin first.
            tasks = [*workarounds.tasks, details, *ahead, *findings.tasks]
        try:
            self.experimenter.run_all(tasks)
        finally:  # If it is stopped, an earlier command may have got further.
            saved.findings = max(findings.found, saved.findings, key=len)
            saved.workarounds = max(workarounds.found, saved.workarounds, key=len)
            saved.tried = search.tried if search else []
        saved.findings = findings.found if subjects else saved.findings
        saved.workarounds = workarounds.found
        self._compare()
        saved.is_complete = True

    def _workaround_search(self) -> WorkaroundSearch | None:
        self._saved.no_workaround = ""
        try:
            if not self.original:
                raise NoBaselineError("the original source is not at hand, or has changed")
            return WorkaroundSearch(self.experimenter, self.original, self.verifier.scratch)
        except NoBaselineError as why:
            self._saved.no_workaround = str(why)
            return None

    @property
    def _is_the_original(self) -> bool:
        return self.original is not None and self.original.case.digest == self._case.digest

    def _compare(self) -> None:
        """Holds the case against the original, with the workarounds that are known by now."""
        if self.original and not self._is_the_original:
            same_bug = SameBug(self.experimenter, self.original, self.verifier.scratch)
            self._note(comparison := same_bug.contrasted())  # A stop may come before the cure.
            self._note(same_bug.with_a_cure(comparison, self._saved.workarounds))

    def _note(self, comparison: Comparison) -> None:
        saved = self._saved
        saved.comparison = list(comparison.sentences())
        saved.common_cure = comparison.cure
        saved.is_another_bug = comparison.is_another_bug
        self._baseline = comparison.baseline

    def _data(self) -> ReportData:
        experimenter = self.experimenter
        result = self.result
        validator = experimenter.tester.validator
        return ReportData(
            self._case,
            experimenter.failure,
            experimenter.failure_table(experimenter.failure.kind)
            | experimenter.failure.launch_settings,
            experimenter.device,
            validator.checked_by,
            result.rate,
            result.checks,
            result.unchecked,
            result.caveats,
            result.progress.tokens_before,
            result.is_minimal,
            self._saved,
            expected_from=validator.expected_from,
            evidence=[*result.evidence, *self._saved.comparison],
        )

    def _write(self, files: dict[str, bytes]) -> None:
        saved = self._saved
        if saved.is_another_bug:
            self.folder.withdraw_vendors_files()
        terms = saved.findings, saved.drivers, self._baseline
        saved.drivers = driver_entries(self.experimenter, *terms)
        self.folder.attach(bundle.own_files(self._data(), files) | self._saved.as_file())

    def _as_it_is(self, files: dict[str, bytes]) -> _VendorsCase | None:
        """Returns the unchanged case, or None if it takes runs to tell what it can lose."""
        if private_parts(self._case):
            return None
        failure = self.experimenter.failure
        is_the_original = self._is_the_original and self.original and self.original.examined
        # The driver may have spoken of the user's own files, and quoted their comments.
        # For a binary, the evidence is only the match.
        if is_the_original and failure.kind != Kind.BINARY:
            failure = replace(failure, evidence="")
        sanitized = SanitizedCase(replace(self.experimenter, failure=failure))
        return _VendorsCase(sanitized, files, self._saved.repro)

    def _prepare_for_a_vendor(
        self, options: ReportOptions, own: dict[str, bytes]
    ) -> _VendorsCase | None:
        """Removes what a vendor does not need, and verifies repro.c again if that changes it."""
        if options.anonymize:
            sanitized = anonymized(self.experimenter)
        elif as_it_is := self._as_it_is(own):
            return as_it_is
        elif options.experiments:
            sanitized = self._stripped
        else:
            self.result.not_shared = (
                "only runs can tell which of the case's variables, options and paths can be left "
                "out, and --no-experiments allows none"
            )
            return None
        files = repro_files(sanitized.experimenter)
        verification = NOT_RUN
        if files == own:
            verification = self._saved.repro
        elif options.experiments:
            verification = self.verifier.verify(sanitized.experimenter, files)
        return _VendorsCase(sanitized, files, verification)

    def _share(self, shared: _VendorsCase, options: ReportOptions, may_run: bool) -> None:
        """Writes the vendor's folder or archive, and notes in the result what it holds."""
        if self._saved.is_another_bug:
            return
        data = for_a_vendor(self._data(), shared.sanitized, shared.verification)
        theirs = shared.sanitized.experimenter
        if not data.is_rewritten and theirs.case.source.text == self._case.source.text:
            copy_details(self._saved, data.saved)
        elif may_run:  # The user's own would show the names and options that have been taken out.
            with suppress(OutOfTimeError):
                add_details(data.saved, theirs, self.verifier, self._saved.passing)
        files = bundle.vendors_files(data, shared.repro_files)
        name = ANONYMIZED if options.anonymize else ARCHIVE
        if options.anonymize:
            self.folder.detach(lambda old: old.startswith(f"{name}/"))
            self.folder.attach({f"{name}/{file}": content for file, content in files.items()})
        if options.zip:
            name = ANONYMIZED_ARCHIVE if options.anonymize else name
            self.folder.attach({name: bundle.zipped(files)})
        self.result.shared = name
        self.result.shared_amounts = bundle.amounts(data)
        self.result.kept_private = shared.sanitized.kept


def _texts(files: set[str]) -> dict[str, str]:
    """Returns the text of each of these files that can be read."""
    texts = {}
    for file in sorted(files):
        with suppress(InputError):  # A `#line` directive may name any file.
            texts[file] = read_text(Path(file))
    return texts
