"""These functions read the user's text files."""

from pathlib import Path

from kreduce.errors import InputError
from kreduce.syntax.limits import MAX_FILE_BYTES


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if not path.is_file():
            cause = "not a regular file" if path.exists() else "no such file"
            raise InputError(f"{path}: {cause}; check the path")
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes // 10**6} MB; split it")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from None
    # Sources dumped from an application often end in a C string's NUL.
    text = text.rstrip("\0")
    if "\0" in text:
        raise InputError(f"{path}: binary or UTF-16, not UTF-8 text; save it as UTF-8")
    return text


def read_verbatim(path: Path) -> str:
    """Reads a file so that `encoded` gives its exact bytes back, as a user's script needs."""
    return path.read_bytes().decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
