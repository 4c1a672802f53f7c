"""From a confirmed case to its report. Whatever ends the experiments, what is known is written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kreduce.case.case import Case
from kreduce.errors import InputError, OutOfTimeError
from kreduce.experiments.anonymity import anonymized
from kreduce.experiments.findings import findings
from kreduce.experiments.lab import Lab
from kreduce.experiments.privacy import Shareable, stripped
from kreduce.experiments.private_parts import private_parts
from kreduce.experiments.workarounds import NoBaselineError, Workshop
from kreduce.oracle.failures import Failure, Kind
from kreduce.prepare.inputs import Inputs
from kreduce.report import bundle
from kreduce.report.answer import Answer
from kreduce.report.dossier import Dossier
from kreduce.report.lanes import lane_origins
from kreduce.report.others import FOLDER as OTHERS
from kreduce.report.others import other_bugs
from kreduce.report.result import Result
from kreduce.report.vendor import for_a_vendor
from kreduce.report.verification import Verification, Verifier, repro_files
from kreduce.syntax.files import read_text
from kreduce.trials.folder import OutputFolder


@dataclass(frozen=True)
class Wishes:
    experiments: bool = True
    anonymize: bool = False
    zip: bool = False
    fresh: bool = False

    @property
    def is_for_a_vendor(self) -> bool:
        return self.anonymize or self.zip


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
        lab: Lab,
        folder: OutputFolder,
        result: Result,
        original: Original | None,
        scratch: Path,
        verifier: Verifier | None = None,
    ) -> None:
        self._lab = lab
        self._folder = folder
        self._result = result
        self._original = original
        self._scratch = scratch
        self._verifier = verifier or Verifier(scratch)
        self._answer = result.answer = Answer.load(folder.path)

    def report(self, wishes: Wishes, others: Mapping[str, Case], is_explicit: bool = False) -> None:
        """`is_explicit` is for `kreduce report`, which packs a case even if it is cut short."""
        lab = self._lab
        result = self._result
        self._begin(wishes.fresh)
        has_ended = result.is_finished and not result.interrupted
        may_run = wishes.experiments and has_ended
        files = repro_files(self._lab_for_repro())
        shared = None
        try:
            if may_run and dict(lab.case.environment).keys() - self._answer.variables.keys():
                self._write(files)  # the next runs may take the machine down
                files = self._without_needless_variables(files)
            if may_run and not self._answer.repro["verified"]:
                self._answer.repro = self._verifier.verify(self._lab_for_repro(), files)
            if has_ended and wishes.is_for_a_vendor:
                self._write(files)  # as may these
                shared = self._prepare_for_a_vendor(wishes, files)
            if may_run and not self._answer.is_complete:
                self._write(files)  # as may these
                self._experiment()
            elif may_run and self._answer.no_workaround and self._original:
                self._look_for_workarounds()  # what was missing may be there now
        except OutOfTimeError:
            if is_explicit and wishes.zip and not (shared or wishes.anonymize):
                shared = self._as_it_is(files)
            if is_explicit and shared:
                self._share(shared, wishes)
            raise
        finally:
            try:
                self._save_others(others, confirms=may_run and self._answer.is_complete)
            finally:
                self._write(files)
        if shared:
            self._share(shared, wishes)

    @cached_property
    def _stripped(self) -> Shareable:
        return stripped(self._lab)

    def _lab_for_repro(self) -> Lab:
        """Users send the folder's repro.c too, so it sets no variable known to be needless."""
        case = self._lab.case
        is_needed = self._answer.variables
        kept = tuple(pair for pair in case.environment if is_needed.get(pair[0], True))
        if kept == case.environment:
            return self._lab
        return replace(self._lab, case=replace(case, environment=kept))

    def _without_needless_variables(self, before: dict[str, bytes]) -> dict[str, bytes]:
        needed = dict(self._stripped.lab.case.environment)
        self._answer.variables = {name: name in needed for name, _ in self._lab.case.environment}
        if (files := repro_files(self._lab_for_repro())) != before:
            self._answer.repro = Answer().repro
        return files

    def _begin(self, fresh: bool) -> None:
        """Keeps what is known of this very case on this very device."""
        lab = self._lab
        old = self._answer
        subject = f"{lab.case.digest} on {lab.bench.runner.device}"
        source = lab.case.source
        tokens = lab.case.program.tokens
        firsts = {source.place(t.start): index for index, t in reversed(list(enumerate(tokens)))}
        texts = _texts({place.file for place in firsts}) if self._original else {}
        # Even a new comment moves the lines that findings and the patch name.
        has_moved = texts and sorted(texts.values()) != sorted(old.sources.values())
        if old.subject == subject and not has_moved and not fresh:
            return
        is_same_case = old.subject.startswith(lab.case.digest)
        progress = lab.bench.progress
        sizes = [
            (0, progress.tokens_before),
            *progress.sizes,
            (round(progress.seconds, 1), lab.case.tokens),
        ]
        self._answer = self._result.answer = Answer(
            job=old.job,
            subject=subject,
            others=old.others,
            sizes=old.sizes if is_same_case or not progress.sizes else sizes,
            survivors=[(*place, index) for place, index in sorted(firsts.items())],
            sources=texts,
            lanes=[origin.as_entry() for origin in lane_origins(lab.case)],
        )
        if not self._original:  # so no new patch can be made
            self._folder.set_attachment_aside(bundle.PATCH)
        self._folder.detach(lambda name: not name.startswith((f"{OTHERS}/", ".")))

    def _experiment(self) -> None:
        answer = self._answer
        new = []
        for found in findings(self._lab):
            new.append(found)
            answer.findings = max(
                new, answer.findings, key=len
            )  # an earlier try may have got further
        answer.findings = new
        self._look_for_workarounds()

    def _look_for_workarounds(self) -> None:
        lab = self._lab
        answer = self._answer
        answer.workarounds = []
        answer.no_workaround = ""
        answer.is_complete = False
        try:
            if not self._original:
                raise NoBaselineError("the original source is not at hand, or has changed")
            workshop = Workshop(lab, self._original.inputs, self._original.case, self._scratch)
            answer.tried = workshop.tried
            if not self._original.has_failed:
                workshop.require_the_failure()
            for workaround in workshop.workarounds():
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
        for entry, files in other_bugs(self._lab, new, confirms):
            self._folder.attach(files)
            known[entry["signature"]] = entry
            self._answer.others = list(known.values())

    def _dossier(self) -> Dossier:
        lab = self._lab
        result = self._result
        return Dossier(
            lab.case,
            lab.failure,
            lab.rig.inputs.settings.as_failure_table(lab.failure.kind),
            lab.bench.runner.device,
            lab.rig.references.reference if lab.rig.references else None,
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
        lab = self._lab
        original = self._original
        if private_parts(lab.case):
            return None
        if original and original.has_failed and original.case.digest == lab.case.digest:
            # The driver may have spoken of the user's own files, and quoted their comments.
            lab = replace(lab, failure=replace(lab.failure, evidence=_match_of(lab.failure)))
        return _VendorsCase(Shareable(lab), files, self._answer.repro)

    def _prepare_for_a_vendor(self, wishes: Wishes, own: dict[str, bytes]) -> _VendorsCase | None:
        if wishes.anonymize:
            shareable = anonymized(self._lab)
        elif as_it_is := self._as_it_is(own):
            return as_it_is
        elif wishes.experiments:
            shareable = self._stripped
        else:
            self._result.not_shared = (
                "only runs can tell which of the case's variables, options and paths can be left "
                "out, and --no-experiments allows none"
            )
            return None
        files = repro_files(shareable.lab)
        verification = self._answer.repro if files == own else Answer().repro
        if files != own and wishes.experiments:
            verification = self._verifier.verify(shareable.lab, files)
        return _VendorsCase(shareable, files, verification)

    def _share(self, shared: _VendorsCase, wishes: Wishes) -> None:
        result = self._result
        dossier = for_a_vendor(self._dossier(), shared.shareable, shared.verification)
        files = bundle.vendors_files(dossier, shared.repro_files)
        name = bundle.ANONYMIZED if wishes.anonymize else bundle.ARCHIVE
        if wishes.anonymize:
            self._folder.detach(lambda old: old.startswith(f"{name}/"))
            self._folder.attach({f"{name}/{file}": data for file, data in files.items()})
        if wishes.zip:
            name = bundle.ANONYMIZED_ARCHIVE if wishes.anonymize else name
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
