"""The files of a report, and the part of them that a vendor gets."""

import io
import time
import zipfile
from collections.abc import Mapping

from kreduce.report.data import ReportData
from kreduce.report.pages import page_files
from kreduce.storage.folder import case_files
from kreduce.syntax.files import encoded

PATCH = "workaround.patch"
_TOP_FOLDER = "test-case"  # so that unpacking overwrites nobody's kernel.cl


def own_files(dossier: ReportData, repro: Mapping[str, bytes]) -> dict[str, bytes]:
    patch = "".join(each.get("patch", "") for each in dossier.answer.workarounds)
    return {**repro, **page_files(dossier), **({PATCH: encoded(patch)} if patch else {})}


def vendors_files(dossier: ReportData, repro: Mapping[str, bytes]) -> dict[str, bytes]:
    assert not dossier.is_private
    return {**case_files(dossier.case, dossier.failure_table), **repro, **page_files(dossier)}


def amounts(dossier: ReportData) -> str:
    """How much of the user's source and data a bundle of this case holds."""
    case = dossier.case
    lines = {case.source.place(token.start) for token in case.program.tokens}
    return (
        f"{case.tokens:,} of your source's {dossier.tokens_before:,} tokens, "
        f"from {len(lines):,} of its lines, and {case.data_bytes:,} bytes of arguments"
    )


def zipped(files: Mapping[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            entry = zipfile.ZipInfo(f"{_TOP_FOLDER}/{name}", time.localtime()[:6])
            entry.external_attr = 0o644 << 16
            packed.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()
