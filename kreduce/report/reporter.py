"""From a confirmed case to its report. Whatever ends the experiments, what is known is written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kreduce.case.case import Case
from kreduce.errors import InputError, OutOfTimeError
from kreduce.execution.failures import Failure, Kind
from kreduce.inputs.files import Inputs
from kreduce.report import bundle
from kreduce.report.data import ReportData
from kreduce.report.experiments.anonymity import anonymized
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.findings import findings
from kreduce.report.experiments.privacy import Shareable, stripped
from kreduce.report.experiments.private_parts import private_parts
from kreduce.report.experiments.workarounds import NoBaselineError, WorkaroundSearch
from kreduce.report.lanes import lane_origins
from kreduce.report.options import ReportOptions
from kreduce.report.others import FOLDER as OTHERS
from kreduce.report.others import other_bugs
from kreduce.report.result import CommandResult
from kreduce.report.saved_report import SavedReport
from kreduce.report.vendor import for_a_vendor
from kreduce.report.verification import Verification, Verifier, repro_files
from kreduce.storage.file_names import ANONYMIZED, ANONYMIZED_ARCHIVE, ARCHIVE
from kreduce.storage.folder import OutputFolder
from kreduce.syntax.files import read_text


@dataclass(frozen=True)
class Original:
    inputs: Inputs
    case: Case
    has_failed: bool  # in this command


@dataclass(frozen=True)
class _VendorsCase:
    shareable: Shareable
    repro_files: dict[str, bytes]
    verification: Verification


class Reporter:
    def __init__(
        self,
        experimenter: Experimenter,
        folder: OutputFolder,
        result: CommandResult,
        original: Original | None,
        verifier: Verifier,
    ) -> None:
        self._experimenter = experimenter
        self._folder = folder
        self._result = result
        self._original = original
        self._verifier = verifier
        self._answer = result.report = SavedReport.load(folder.path)

    def report(self, options: ReportOptions, others: Mapping[str, Case]) -> None:
        experimenter = self._experimenter
        result = self._result
        self._begin(options.fresh)
        has_ended = result.is_finished and not result.interrupted
        may_run = options.experiments and has_ended
        files = repro_files(self._lab_for_repro())
        shared = None
        try:
            if (
                may_run
                and dict(experimenter.case.environment).keys() - self._answer.variables.keys()
            ):
                self._write(files)  # the next runs may take the machine down
                files = self._without_needless_variables(files)
            if may_run and not self._answer.repro["verified"]:
                self._answer.repro = self._verifier.verify(self._lab_for_repro(), files)
            if has_ended and options.is_for_a_vendor:
                self._write(files)  # as may these
                shared = self._prepare_for_a_vendor(options, files)
            if may_run and not self._answer.is_complete:
                self._write(files)  # as may these
                self._experiment()
            elif may_run and self._answer.no_workaround and self._original:
                self._look_for_workarounds()  # what was missing may be there now
        except OutOfTimeError:
            if options.packs_if_stopped and options.zip and not (shared or options.anonymize):
                shared = self._as_it_is(files)
            if options.packs_if_stopped and shared:
                self._share(shared, options)
            raise
        finally:
            try:
                self._save_others(others, confirms=may_run and self._answer.is_complete)
            finally:
                self._write(files)
        if shared:
            self._share(shared, options)

    @cached_property
    def _stripped(self) -> Shareable:
        return stripped(self._experimenter)

    def _lab_for_repro(self) -> Experimenter:
        """Users send the folder's repro.c too, so it sets no variable known to be needless."""
        case = self._experimenter.case
        is_needed = self._answer.variables
        kept = tuple(pair for pair in case.environment if is_needed.get(pair[0], True))
        if kept == case.environment:
            return self._experimenter
        return replace(self._experimenter, case=replace(case, environment=kept))

    def _without_needless_variables(self, before: dict[str, bytes]) -> dict[str, bytes]:
        needed = dict(self._stripped.experimenter.case.environment)
        self._answer.variables = {
            name: name in needed for name, _ in self._experimenter.case.environment
        }
        if (files := repro_files(self._lab_for_repro())) != before:
            self._answer.repro = SavedReport().repro
        return files

    def _begin(self, fresh: bool) -> None:
        """Keeps what is known of this very case on this very device."""
        experimenter = self._experimenter
        old = self._answer
        subject = f"{experimenter.case.digest} on {experimenter.tester.device}"
        source = experimenter.case.source
        tokens = experimenter.case.program.tokens
        firsts = {source.place(t.start): index for index, t in reversed(list(enumerate(tokens)))}
        texts = _texts({place.file for place in firsts}) if self._original else {}
        # Even a new comment moves the lines that findings and the patch name.
        has_moved = texts and sorted(texts.values()) != sorted(old.sources.values())
        if old.subject == subject and not has_moved and not fresh:
            return
        is_same_case = old.subject.startswith(experimenter.case.digest)
        progress = experimenter.progress
        sizes = [
            (0, progress.tokens_before),
            *progress.sizes,
            (round(progress.seconds, 1), experimenter.case.tokens),
        ]
        self._answer = self._result.report = SavedReport(
            job=old.job,
            subject=subject,
            others=old.others,
            sizes=old.sizes if is_same_case or not progress.sizes else sizes,
            survivors=[(*place, index) for place, index in sorted(firsts.items())],
            sources=texts,
            lanes=[origin.as_entry() for origin in lane_origins(experimenter.case)],
        )
        if not self._original:  # so no new patch can be made
            self._folder.set_attachment_aside(bundle.PATCH)
        self._folder.detach(lambda name: not name.startswith((f"{OTHERS}/", ".")))

    def _experiment(self) -> None:
        answer = self._answer
        new = []
        for found in findings(self._experimenter):
            new.append(found)
            answer.findings = max(
                new, answer.findings, key=len
            )  # an earlier try may have got further
        answer.findings = new
        self._look_for_workarounds()

    def _look_for_workarounds(self) -> None:
        experimenter = self._experimenter
        answer = self._answer
        answer.workarounds = []
        answer.no_workaround = ""
        answer.is_complete = False
        try:
            if not self._original:
                raise NoBaselineError("the original source is not at hand, or has changed")
            search = WorkaroundSearch(
                experimenter, self._original.inputs, self._original.case, self._verifier.scratch
            )
            answer.tried = search.tried
            if not self._original.has_failed:
                search.require_the_failure()
            for workaround in search.workarounds():
                answer.workarounds.append(workaround)
        except NoBaselineError as why:
            answer.no_workaround = str(why)
        answer.is_complete = True

    def _save_others(self, seen: Mapping[str, Case], confirms: bool) -> None:
        known = {each["signature"]: each for each in self._answer.others}
        new = {
            family: case
            for family, case in seen.items()
            if not (old := known.get(family)) or case.tokens < old["tokens"] or not old["confirmed"]
        }
        for entry, files in other_bugs(self._experimenter, new, confirms):
            self._folder.attach(files)
            known[entry["signature"]] = entry
            self._answer.others = list(known.values())

    def _dossier(self) -> ReportData:
        experimenter = self._experimenter
        result = self._result
        return ReportData(
            experimenter.case,
            experimenter.failure,
            experimenter.inputs.settings.as_failure_table(experimenter.failure.kind),
            experimenter.tester.device,
            experimenter.references.device,
            result.rate,
            result.checks,
            result.unchecked,
            result.caveats,
            result.progress.tokens_before,
            result.is_minimal,
            self._answer,
        )

    def _write(self, files: Mapping[str, bytes]) -> None:
        self._folder.attach(bundle.own_files(self._dossier(), files) | self._answer.as_file())

    def _as_it_is(self, files: dict[str, bytes]) -> _VendorsCase | None:
        """None if it takes runs to tell what can be left out."""
        experimenter = self._experimenter
        original = self._original
        if private_parts(experimenter.case):
            return None
        if original and original.has_failed and original.case.digest == experimenter.case.digest:
            # The driver may have spoken of the user's own files, and quoted their comments.
            experimenter = replace(
                experimenter,
                failure=replace(experimenter.failure, evidence=_match_of(experimenter.failure)),
            )
        return _VendorsCase(Shareable(experimenter), files, self._answer.repro)

    def _prepare_for_a_vendor(
        self, options: ReportOptions, own: dict[str, bytes]
    ) -> _VendorsCase | None:
        if options.anonymize:
            shareable = anonymized(self._experimenter)
        elif as_it_is := self._as_it_is(own):
            return as_it_is
        elif options.experiments:
            shareable = self._stripped
        else:
            self._result.not_shared = (
                "only runs can tell which of the case's variables, options and paths can be left "
                "out, and --no-experiments allows none"
            )
            return None
        files = repro_files(shareable.experimenter)
        verification = self._answer.repro if files == own else SavedReport().repro
        if files != own and options.experiments:
            verification = self._verifier.verify(shareable.experimenter, files)
        return _VendorsCase(shareable, files, verification)

    def _share(self, shared: _VendorsCase, options: ReportOptions) -> None:
        result = self._result
        dossier = for_a_vendor(self._dossier(), shared.shareable, shared.verification)
        files = bundle.vendors_files(dossier, shared.repro_files)
        name = ANONYMIZED if options.anonymize else ARCHIVE
        if options.anonymize:
            self._folder.detach(lambda old: old.startswith(f"{name}/"))
            self._folder.attach({f"{name}/{file}": data for file, data in files.items()})
        if options.zip:
            name = ANONYMIZED_ARCHIVE if options.anonymize else name
            self._folder.attach({name: bundle.zipped(files)})
        result.shared = name
        result.shared_amounts = bundle.amounts(dossier)
        result.kept_private = shared.shareable.kept


def _match_of(failure: Failure) -> str:
    """What the binary holds; nothing for other failures."""
    return failure.evidence if failure.kind == Kind.BINARY else ""


def _texts(files: set[str]) -> dict[str, str]:
    texts = {}
    for file in sorted(files):
        with suppress(InputError):  # a `#line` directive may name any file
            texts[file] = read_text(Path(file))
    return texts
