"""Reading a text file, whichever editor or system saved it."""

import codecs
import os
import re
import stat

from fastrl._util.files import StrPath, as_path

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_SIGNATURES = {
    b"\x1f\x8b": "a gzip archive",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\x89PNG": "a PNG picture",
    b"\xff\xd8\xff": "a JPEG picture",
    b"%PDF-": "a PDF document",
    b"\x93NUMPY": "a NumPy array",
    b"{\\rtf": "a rich-text document",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_END_OF_FILE = "\x1a"  # DOS programs end a file with it


def read_text(path: StrPath, *, max_bytes: int) -> str:
    """The file's text, with no byte-order mark and with every line ending as "\\n".

    Reads UTF-8, UTF-16 and UTF-32 with or without a mark, and otherwise guesses a legacy encoding.

    Raises:
        OSError: `path` is missing, unreadable or not a regular file.
        ValueError: The file is larger than `max_bytes`, or does not hold text.
    """
    name = os.fspath(as_path("path", path))
    data = _read_bytes(name, max_bytes)
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise ValueError(f"{name}: expected plain text, got {kind}.")
    text = _decode(name, data).removesuffix(_END_OF_FILE)
    if _CONTROL.search(text):
        raise ValueError(f"{name}: expected plain text, got binary data.")
    return normalise(text)


def normalise(text: str) -> str:
    """`text` without byte-order marks, which joined files have inside them too, and with "\\n" line ends."""
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(name: str, max_bytes: int) -> bytes:
    try:
        status = os.stat(name)
    except FileNotFoundError:
        raise FileNotFoundError(f"{name}: no such file.") from None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(f"{name}: expected a file, got a folder.")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{name}: expected a regular file, got a pipe, socket or device.")
    if status.st_size <= max_bytes:
        with open(name, "rb") as file:
            data = file.read(max_bytes + 1)  # the file may be growing
        if len(data) <= max_bytes:
            return data
    raise ValueError(f"{name}: the file is larger than the limit of {max_bytes:,} bytes.")


def _decode(name: str, data: bytes) -> str:
    encoding = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), None)
    encoding = encoding or _unmarked_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise ValueError(
                f"{name}: expected plain text, got binary data or damaged {encoding} at byte {error.start}."
            ) from None
    return _decode_legacy(data.removeprefix(codecs.BOM_UTF8))


def _unmarked_encoding(data: bytes) -> str:
    """Wide encodings show in where the zero bytes of their ASCII characters fall."""
    lanes = [data[start:4096:4] for start in range(4)]
    zeros = "".join("0" if 2 * lane.count(0) > len(lane) else "x" for lane in lanes)
    wide = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
    return wide.get(zeros, "utf-8")


def _decode_legacy(data: bytes) -> str:
    """Windows-1252, the commonest by far, unless another encoding reads clearly better."""
    western = data.decode("cp1252", errors="replace")
    # Western words have an accent here and there; other scripts, misread, become runs of accents.
    foreign = re.findall(rb"[\x80-\xff]+", data[:1_000_000])
    if _CONTROL.search(western[:-1]) or ("\ufffd" not in western and max(map(len, foreign), default=0) < 3):
        return western
    from charset_normalizer import from_bytes

    lines = b"\n".join([line for line in data[:1_000_000].splitlines() if not line.isascii()][:200])
    match = from_bytes(lines).best()
    return western if match is None else data.decode(match.encoding, errors="replace")
