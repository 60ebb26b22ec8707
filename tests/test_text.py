import gzip
import os

import numpy as np
import pytest

from fastrl._util.text import read_text

TEXT = "Zürich Genève 224\nKöln Düsseldorf 35\n"


def read(tmp_path, data, max_bytes=10_000):
    (tmp_path / "input.txt").write_bytes(data)
    return read_text(tmp_path / "input.txt", max_bytes=max_bytes)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_form_and_line_ending_reads_alike(tmp_path, encoding, mark, ending):
    assert read(tmp_path, (mark + TEXT.replace("\n", ending)).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "cp1252"),
        ("São Paulo, Conceição, 5 €\n", "cp1252"),
        ("Москва Новосибирск 2811 Казань Екатеринбург 717\n", "cp1251"),
        ("東京から大阪までの距離 400\nなごやとふくおかのあいだ 620\n", "shift_jis"),
    ],
)
def test_legacy_encodings_are_recognised(tmp_path, text, encoding):
    assert read(tmp_path, text.encode(encoding)) == text


def test_marks_inside_joined_files_and_a_dos_ending_are_dropped(tmp_path):
    assert read(tmp_path, 2 * TEXT.encode("utf-8-sig") + b"\x1a") == 2 * TEXT


def test_an_empty_file_is_empty_text(tmp_path):
    assert read(tmp_path, b"") == ""


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (gzip.compress(b"text"), "a gzip archive"),
        (b"\x89PNG\r\n\x1a\n", "a PNG picture"),
        (bytes(100), "binary data"),
        (np.random.default_rng(0).bytes(5000), "binary data"),
        (np.arange(50, dtype=np.int16).tobytes(), "binary data"),
        (TEXT.encode("utf-16")[:-1], "binary data or damaged utf-16"),
    ],
    ids=["gzip", "png", "zeros", "noise", "integers", "cut"],
)
def test_binary_files_are_refused_by_name(tmp_path, data, kind):
    with pytest.raises(ValueError, match=rf"input\.txt: expected plain text, got {kind}"):
        read(tmp_path, data)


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
