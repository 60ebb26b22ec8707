"""Reading a UTF-8 file, and showing a user's text on a terminal."""

import os
import re
import stat

from fastrl._util.files import StrPath, as_path

_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\udc80-\udcff]")  # the last range: undecodable bytes
_END_OF_FILE = "\x1a"  # DOS programs end a file with it


def read_text(path: StrPath, *, max_bytes: int) -> str:
    """The file's text, with no byte-order mark and with every line ending as "\\n".

    Raises:
        OSError: `path` is missing, unreadable or not a regular file.
        ValueError: The file is larger than `max_bytes`, or does not hold UTF-8 text.
    """
    name = os.fspath(as_path("path", path))
    text = _read_bytes(name, max_bytes).decode("utf-8-sig", "surrogateescape").removesuffix(_END_OF_FILE)
    if wrong := _NOT_TEXT.search(text):
        line = normalise(text[: wrong.start()]).count("\n") + 1
        raise ValueError(
            f"{printable(name)}: line {line}: expected plain text in UTF-8, got another encoding or binary "
            "data. Save the file as UTF-8."
        )
    return normalise(text)


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes as backslash escapes, which no terminal obeys."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def normalise(text: str) -> str:
    """`text` without byte-order marks, which joined files have inside them too, and with "\\n" line ends."""
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(name: str, max_bytes: int) -> bytes:
    shown = printable(name)
    try:
        status = os.stat(name)
    except FileNotFoundError:
        raise FileNotFoundError(f"{shown}: no such file.") from None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(f"{shown}: expected a file, got a folder.")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{shown}: expected a regular file, got a pipe, socket or device.")
    if status.st_size <= max_bytes:
        with open(name, "rb") as file:
            data = file.read(max_bytes + 1)  # the file may be growing
        if len(data) <= max_bytes:
            return data
    raise ValueError(f"{shown}: the file is larger than the limit of {max_bytes:,} bytes.")
