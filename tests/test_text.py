import gzip
import os

import numpy as np
import pytest

from fastrl._util.text import printable, read_text

TEXT = "Zürich Genève 224\nKöln Düsseldorf 35\n"


def read(tmp_path, data, max_bytes=10_000):
    (tmp_path / "input.txt").write_bytes(data)
    return read_text(tmp_path / "input.txt", max_bytes=max_bytes)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_utf8_reads_alike_with_any_mark_and_line_ending(tmp_path, mark, ending):
    assert read(tmp_path, (mark + TEXT.replace("\n", ending)).encode()) == TEXT


@pytest.mark.parametrize(
    ("encoding", "line"), [("cp1250", 2), ("utf-16", 1), ("utf-16-le", 1), ("utf-16-be", 1), ("utf-32", 1)]
)
def test_other_encodings_are_refused_with_the_remedy(tmp_path, encoding, line):
    with pytest.raises(ValueError, match=rf"input\.txt: line {line}: .* Save the file as UTF-8"):
        read(tmp_path, "Praha Brno 205\rPraha Plzeň 90\r".encode(encoding))


def test_marks_inside_joined_files_and_a_dos_ending_are_dropped(tmp_path):
    assert read(tmp_path, 2 * TEXT.encode("utf-8-sig") + b"\x1a") == 2 * TEXT


def test_an_empty_file_is_empty_text(tmp_path):
    assert read(tmp_path, b"") == ""


@pytest.mark.parametrize(
    "data",
    [gzip.compress(b"text"), b"\x89PNG\r\n\x1a\n", bytes(100), np.arange(50, dtype=np.int16).tobytes()],
    ids=["gzip", "png", "zeros", "integers"],
)
def test_binary_files_are_refused_by_name(tmp_path, data):
    with pytest.raises(ValueError, match=r"input\.txt: .* binary data"):
        read(tmp_path, data)


def test_names_are_shown_without_control_characters(tmp_path):
    assert printable("Plzeň \x1b[2J\x9b\n\udcff") == r"Plzeň \x1b[2J\x9b\n\udcff"
    with pytest.raises(FileNotFoundError, match=r"a\\x1bb: no such file"):
        read_text(tmp_path / "a\x1bb", max_bytes=5)


def test_the_size_limit_is_exact_and_checked_before_reading(tmp_path):
    assert read(tmp_path, b"12345", max_bytes=5) == "12345"
    os.truncate(tmp_path / "input.txt", 1 << 36)
    with pytest.raises(ValueError, match=r"input\.txt: .* limit of 5 bytes"):
        read_text(tmp_path / "input.txt", max_bytes=5)


def test_only_regular_files_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="pipe: expected a regular file"):
        read_text(tmp_path / "pipe", max_bytes=5)
    with pytest.raises(IsADirectoryError, match="got a folder"):
        read_text(tmp_path, max_bytes=5)
    with pytest.raises(FileNotFoundError, match="absent: no such file"):
        read_text(tmp_path / "absent", max_bytes=5)
    with pytest.raises(TypeError, match="path must be a string or a path, got int"):
        read_text(0, max_bytes=5)
