"""The files of a report, and the part of them that a vendor gets."""

import io
import time
import zipfile
from collections.abc import Mapping

from kreduce.report.dossier import Dossier
from kreduce.report.pages import page_files
from kreduce.syntax.files import encoded
from kreduce.trials.folder import case_files

PATCH = "workaround.patch"
_TOP_FOLDER = "test-case"  # so that unpacking overwrites nobody's kernel.cl
ANONYMIZED, ARCHIVE, ANONYMIZED_ARCHIVE = "anonymized", "bundle.zip", "anonymized.zip"


def own_files(dossier: Dossier, repro: Mapping[str, bytes]) -> dict[str, bytes]:
    patch = "".join(each.get("patch", "") for each in dossier.answer.workarounds)
    return {**repro, **page_files(dossier), **({PATCH: encoded(patch)} if patch else {})}


def vendors_files(dossier: Dossier, repro: Mapping[str, bytes]) -> dict[str, bytes]:
    assert not dossier.is_private
    return {**case_files(dossier.case, dossier.failure_table), **repro, **page_files(dossier)}


def zipped(files: Mapping[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            entry = zipfile.ZipInfo(f"{_TOP_FOLDER}/{name}", time.localtime()[:6])
            entry.external_attr = 0o644 << 16
            packed.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()
