"""From a confirmed case to its report. Whatever ends the experiments, what is known is written."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.experiments.anonymity import anonymized
from kreduce.experiments.findings import findings
from kreduce.experiments.lab import Lab
from kreduce.experiments.workarounds import NoBaselineError, Workshop
from kreduce.prepare.inputs import Inputs
from kreduce.report import bundle
from kreduce.report.answer import Answer
from kreduce.report.dossier import Dossier
from kreduce.report.lanes import lane_origins
from kreduce.report.others import FOLDER as OTHERS
from kreduce.report.others import other_bugs
from kreduce.report.result import Result
from kreduce.report.verification import Verifier, repro_files
from kreduce.syntax.files import read_text
from kreduce.trials.folder import OutputFolder


@dataclass(frozen=True)
class Wishes:
    experiments: bool = True
    anonymize: bool = False
    zip: bool = False
    fresh: bool = False


@dataclass(frozen=True)
class Original:
    inputs: Inputs
    case: Case
    has_failed: bool  # in this command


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
        self._lab, self._folder, self._result = lab, folder, result
        self._original, self._scratch = original, scratch
        self._verifier = verifier or Verifier(scratch)
        self._answer = result.answer = Answer.load(folder.path)

    def report(self, wishes: Wishes, others: Mapping[str, Case]) -> None:
        lab, result = self._lab, self._result
        self._begin(wishes.fresh)
        may_run = wishes.experiments and not result.interrupted and result.is_finished
        files = repro_files(lab)
        try:
            if may_run and not self._answer.repro["verified"]:
                self._answer.repro = self._verifier.verify(lab, files)
            if may_run and not self._answer.is_complete:
                self._write(files)  # the next runs may take the machine down
                self._experiment()
            elif may_run and self._answer.no_workaround and self._original:
                self._look_for_workarounds()  # what was missing may be there now
        finally:
            try:
                self._save_others(others, confirms=may_run and self._answer.is_complete)
            finally:
                self._write(files)
                if wishes.zip and not wishes.anonymize:
                    shared = bundle.vendors_files(self._dossier().for_a_vendor(), files)
                    self._share({bundle.ARCHIVE: bundle.zipped(shared)}, bundle.ARCHIVE)
        if wishes.anonymize and not result.interrupted:
            self._anonymize(wishes)

    def _begin(self, fresh: bool) -> None:
        """Keeps what is known of this very case on this very device."""
        lab, old = self._lab, self._answer
        subject = f"{lab.case.digest} on {lab.bench.runner.device}"
        source, tokens = lab.case.source, lab.case.program.tokens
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
        answer, new = self._answer, []
        for found in findings(self._lab):
            new.append(found)
            answer.findings = max(
                new, answer.findings, key=len
            )  # an earlier try may have got further
        answer.findings = new
        self._look_for_workarounds()

    def _look_for_workarounds(self) -> None:
        lab, answer = self._lab, self._answer
        answer.workarounds, answer.no_workaround, answer.is_complete = [], "", False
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
        lab, result = self._lab, self._result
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

    def _anonymize(self, wishes: Wishes) -> None:
        found = anonymized(self._lab)
        files = repro_files(found.lab)
        dossier = self._dossier().anonymized(found.lab.case, found.lab.failure, found.names)
        checked = self._verifier.verify(found.lab, files) if wishes.experiments else Answer().repro
        # What stands in parentheses is the compiler's or the driver's, and may hold a path.
        dossier.answer.repro = checked | {"text": re.sub(r" \(.*\)", "", checked["text"])}
        shared = bundle.vendors_files(dossier, files)
        self._folder.detach(lambda name: name.startswith(f"{bundle.ANONYMIZED}/"))
        self._share(
            {f"{bundle.ANONYMIZED}/{name}": data for name, data in shared.items()},
            bundle.ANONYMIZED,
        )
        if wishes.zip:
            self._share(
                {bundle.ANONYMIZED_ARCHIVE: bundle.zipped(shared)}, bundle.ANONYMIZED_ARCHIVE
            )
        self._result.kept_names = found.kept

    def _share(self, files: Mapping[str, bytes], name: str) -> None:
        self._folder.attach(files)
        self._result.shared = name


def _texts(files: set[str]) -> dict[str, str]:
    texts = {}
    for file in sorted(files):
        with suppress(InputError):  # a `#line` directive may name any file
            texts[file] = read_text(Path(file))
    return texts
