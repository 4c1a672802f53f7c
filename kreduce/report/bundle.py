"""Collects the files of a report, and packs those that a vendor gets."""

import io
import time
import zipfile

from kreduce.report.pages import ReportData, page_files
from kreduce.storage.file_names import COMPILED, PASSING
from kreduce.storage.folder import case_files
from kreduce.syntax.files import encoded

PATCH = "workaround.patch"
_TOP_FOLDER = "test-case"  # Unpacking must not overwrite anybody's kernel.cl.


def own_files(data: ReportData, repro: dict[str, bytes]) -> dict[str, bytes]:
    patch = "".join(each.get("patch", "") for each in data.saved.workarounds)
    return repro | _report_files(data) | ({PATCH: encoded(patch)} if patch else {})


def vendors_files(data: ReportData, repro: dict[str, bytes]) -> dict[str, bytes]:
    assert not data.is_private
    return case_files(data.case, data.failure_table) | repro | _report_files(data)


def _report_files(data: ReportData) -> dict[str, bytes]:
    saved = data.saved
    texts = {f"{COMPILED}/{name}": text for name, text in (saved.compiled or {}).items()}
    texts[PASSING] = saved.passing_text
    return page_files(data) | {name: encoded(text) for name, text in texts.items() if text}


def amounts(data: ReportData) -> str:
    """Says how much of the user's source and data a bundle of this case holds."""
    case = data.case
    lines = {case.source.place(token.start) for token in case.program.tokens}
    return (
        f"{case.tokens:,} of your source's {data.tokens_before:,} tokens, "
        f"from {len(lines):,} of its lines, and {case.data_bytes:,} bytes of arguments"
    )


def zipped(files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in files.items():
            entry = zipfile.ZipInfo(f"{_TOP_FOLDER}/{name}", time.localtime()[:6])
            entry.external_attr = 0o644 << 16
            packed.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()
