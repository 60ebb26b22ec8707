import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastrl.levels import (
    Level,
    example_levels,
    mean_nearest_distance,
    mean_pairwise_distance,
    play,
    read_levels,
    write_levels,
)
from tests.levels.cases import EVERY_TILE, flat, noise, seeds

ROWS = ["--o--", "M-?-F", "XX-XX"]
TEXT = "\n".join(ROWS)
CLASSES = "XS-%tTbBoQ@UL12gkrKRy"


@pytest.fixture
def read(tmp_path):
    def from_file(data, **options):
        (tmp_path / "some.lvls").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_levels(tmp_path / "some.lvls", **options)

    return from_file


def test_a_level_gives_its_text_back():
    level = Level(TEXT)
    assert (str(level), level.height, level.width) == (TEXT, 3, 5)
    assert level.tiles.tobytes() == "".join(ROWS).encode()
    assert level == pickle.loads(pickle.dumps(level))
    assert len({level, Level(TEXT), level[1:], level[:-1, :]}) == 3
    assert level != TEXT


def test_tiles_cannot_be_changed():
    for level in (Level(TEXT), Level(TEXT)[1:], Level(TEXT) + Level(TEXT), Level.from_array([[0]])):
        with pytest.raises(ValueError, match="read-only"):
            level.tiles[0, 0] = 0


@pytest.mark.parametrize(
    "untidy",
    [
        TEXT + "\n",
        "\r\n".join(ROWS) + "\r\n",
        "\r".join(ROWS),
        "\ufeff" + TEXT,
        " \t\n".join(ROWS) + "\xa0",
        "\n\n" + "\n \n".join(ROWS) + "\n\n\n",
        "\n    " + "\n    ".join(ROWS),
        TEXT + "\n ; \n\n",
    ],
)
def test_untidy_text_reads_as_clean(read, untidy):
    assert [Level(untidy)] == read(untidy) == [Level(TEXT)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("---\n--\n---", "line 2, column 3: expected 3 columns, as in the level's first row, got 2"),
        ("\n---\r\n\r\n-----", "line 4, column 4: expected 3 columns"),
        ("---\n-Z-", "line 2, column 2: unknown character 'Z'"),
        ("  ---\n  - -", "line 2, column 4: unknown character ' '"),
        ("--é", "line 1, column 3: unknown character 'é'"),
        ("", "line 1, column 1: the level is empty"),
        (" \n\n", "line 1, column 1: the level is empty"),
        ("-\n" * 129, "line 129, column 1: a level has at most 128 rows"),
        ("-" * 65_537, "line 1, column 65537: a level has at most 65,536 columns"),
    ],
    ids=range(9),
)
def test_a_fault_is_named_with_its_file_line_and_column(read, text, problem):
    with pytest.raises(ValueError, match=re.escape(f"some.lvls, {problem}")):
        read(text)
    with pytest.raises(ValueError, match=re.escape(f"text, {problem}")):
        Level(text)


def test_unknown_characters_become_air_on_request(read):
    assert [Level(" Zé-\nX XX", unknown="air")] == read(" Zé-\nX XX", unknown="air") == [Level("----\nX-XX")]
    with pytest.raises(ValueError, match="unknown must be one of 'error', 'air'"):
        Level(TEXT, unknown="skip")


def test_the_marks_of_a_path_are_air(read):
    assert [Level("x-x\nXXX")] == read("x-x\nXXX") == [Level("---\nXXX")]


def test_a_bad_level_in_a_file_can_fail_alone(read):
    text = f"{TEXT}\n;\n--\n-\n;\n;\n{TEXT}\n"
    first, ragged, empty, last = read(text, return_errors=True)
    assert first == last == Level(TEXT)
    assert "line 6, column 2: expected 2 columns" in str(ragged)
    assert "line 8, column 1: the level is empty" in str(empty)
    with pytest.raises(ValueError, match="line 6, column 2"):
        read(text)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (f"{TEXT}\n;\n{TEXT}", ValueError, "line 4, column 1: expected one level, got several"),
        ("levels/first.lvl", ValueError, "For a file, use read_levels"),
        (b"--", TypeError, "text must be a level's text"),
        ("-" * 20_000_000, ValueError, "at most 128 rows and 65,536 columns, got 20,000,000 characters"),
    ],
    ids=range(4),
)
def test_what_is_not_one_levels_text_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        Level(text)


def test_files_past_the_limits_are_refused(read, tmp_path):
    with pytest.raises(ValueError, match="at most 200,000 levels"):
        read("-\n;\n" * 200_001)
    with open(tmp_path / "huge.lvl", "wb") as file:
        file.truncate(129 << 20)
    with pytest.raises(ValueError, match=r"huge\.lvl: the file is larger"):
        read_levels(tmp_path / "huge.lvl")


@given(text=st.text("-XgT;M \n\r\t\ufeff\0é\x85", max_size=40), unknown=st.sampled_from(["error", "air"]))
def test_any_text_is_a_level_or_a_located_error(text, unknown):
    try:
        level = Level(text, unknown=unknown)
    except ValueError as error:
        level = error
    if isinstance(level, Level):
        assert Level(str(level)) == level
        assert play(level, budget=50).status
    else:
        assert re.match(r"text, line \d+, column \d+: ", str(level))


@given(data=st.binary(max_size=60))
def test_any_bytes_are_levels_or_an_error_that_names_the_file(read, data):
    try:
        found = read(data, unknown="air", return_errors=True)
    except ValueError as error:
        found = [error]
    assert found
    assert all(isinstance(each, Level) or "some.lvls" in str(each) for each in found)


def test_saved_levels_read_back(tmp_path):
    levels = list(example_levels().values())
    write_levels(tmp_path / "all.lvls", levels)
    write_levels(tmp_path / "one.lvl", [Level(TEXT)])
    assert read_levels(tmp_path / "all.lvls") == levels
    assert (tmp_path / "one.lvl").read_text() == TEXT + "\n"
    with pytest.raises(ValueError, match=r"levels\[1\], line 1, column 1"):
        write_levels(tmp_path / "all.lvls", [TEXT, "Z"])
    assert read_levels(tmp_path / "all.lvls") == levels


def test_a_file_that_could_not_be_read_back_is_not_written(tmp_path):
    path, largest = tmp_path / "all.lvls", flat(65_536, height=128)
    write_levels(path, [TEXT])
    with pytest.raises(ValueError, match=r"at most 200,000 levels .* got 200,001 levels"):
        write_levels(path, [Level("-")] * 200_001)
    with pytest.raises(ValueError, match="134,217,728 bytes, got 16 levels and 134,219,806 bytes"):
        write_levels(path, [largest] * 16)
    assert read_levels(path) == [Level(TEXT)]


def test_every_reference_file_reads_as_it_is_written(reference_data):
    folder = reference_data / "mario" / "levels"
    files = [*folder.glob("*.lvl*"), *folder.glob("other/[mv]*-[0-9].txt")]
    assert len(files) == 21
    for file in files:
        assert "\n;\n".join(map(str, read_levels(file))) == file.read_text().strip()
        assert all(level.to_array().min() >= 0 for level in read_levels(file))


def test_slicing_and_joining():
    level = Level(TEXT)
    assert (str(level[1:3]), str(level[1:, -2:]), level[1, 2], level[-1, -1]) == (
        "-o\n-?\nX-",
        "-F\nXX",
        "?",
        "X",
    )
    assert str(level[::-2]) == "-o-\nF?M\nX-X"
    assert level[:2] + level[2:] == level
    wide = noise(np.random.default_rng(0), 16, 40)
    assert [segment.width for segment in wide.segments()] == [16, 16, 8]
    assert Level.join(wide.segments()) == wide


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda level: level[9:], ValueError, "got 3 rows and 0 columns"),
        (lambda level: level[0], TypeError, "index must be a slice of columns or a pair"),
        (lambda level: level[3, 0], ValueError, "row must be at most 2, got 3"),
        (lambda level: level + level[1:, :], ValueError, "one height, got 2 and 3 rows"),
        (lambda level: Level.join([]), ValueError, "levels must hold at least 1"),
        (Level.join, TypeError, "levels must be a list of levels"),
        (lambda level: Level.join([flat(40_000)] * 2), ValueError, "got 16 rows and 80,000 columns"),
    ],
)
def test_impossible_edits_are_refused(action, error, message):
    with pytest.raises(error, match=message):
        action(Level(TEXT))


def plain_text_of(classes):
    rows = [[CLASSES[each] if each or r >= 14 else "#" for each in row] for r, row in enumerate(classes)]
    for r, row in enumerate(rows):
        for run in re.finditer("%+", "".join(row)):
            trim = len(run.group()) > 2
            for c in range(run.start() + trim, run.end() - trim):
                for below in rows[r + 1 :]:
                    if below[c] in "X#StT%Q@":
                        break
                    below[c] = below[c].replace("-", "|")
    return "\n".join(map("".join, rows))


@given(seed=seeds)
def test_a_generators_arrays_become_text_with_stairs_and_stalks(seed):
    rng = np.random.default_rng(seed)
    shape = (16, rng.integers(1, 20))
    classes = np.where(rng.random(shape) < 0.2, rng.integers(21, size=shape), rng.choice([2, 2, 3], shape))
    level, one_hot = Level.from_array(classes), np.eye(21, dtype=np.float32)[classes]
    assert str(level) == plain_text_of(classes)
    assert Level.from_array(one_hot) == Level.from_array(one_hot.transpose(2, 0, 1) * 3 - 5) == level
    assert Level.from_array(np.asfortranarray(classes, np.float32)) == level
    assert_array_equal(level.to_array(), classes)


def test_tensors_and_characters_that_share_a_class():
    torch = pytest.importorskip("torch")
    assert Level.from_array(torch.eye(21, requires_grad=True)[:, None]) == Level("#" + CLASSES[1:])
    assert Level.join(torch.full((2, 1, 1), 2)) == Level("--")
    assert Level("#!C?|EMF").to_array().tolist() == [[0, 9, 8, 10, 2, 15, 2, 2]]


def test_every_tile_has_a_class():
    assert Level("<>YG*\n[]DX*").to_array().tolist() == [[4, 4, 20, 15, 7], [4, 4, 0, 0, 6]]
    assert Level(EVERY_TILE + "MF").to_array().min() == 0
    assert Level("\n".join("*-*--***")).to_array().ravel().tolist() == [7, 2, 6, 2, 2, 7, 6, 6]


@pytest.mark.parametrize("count", [2, 21])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, list, lambda batch: np.eye(21)[batch]])
def test_a_batch_of_arrays_is_a_list_of_levels(tmp_path, count, convert):
    batch = np.full((count, 16, 16), 2)
    batch[1, -1] = 0
    each = [Level.from_array(classes) for classes in batch]
    write_levels(tmp_path / "all.lvls", convert(batch))
    assert read_levels(tmp_path / "all.lvls") == each
    assert Level.join(convert(batch)) == Level.join(each)
    assert mean_pairwise_distance(convert(batch)) == 32 / count
    assert mean_nearest_distance(convert(batch), convert(batch)) == 16


def test_a_bad_batch_is_refused():
    with pytest.raises(ValueError, match=r"levels\[1\] must hold classes from 0 to 20, got 21"):
        Level.join(np.array([[[0]], [[21]]]))
    with pytest.raises(ValueError, match=r"levels\[0\] must have shape \(H, W\)"):
        Level.join(np.zeros((16, 16), int))
    with pytest.raises(MemoryError, match="levels of shape"):
        Level.join(np.broadcast_to(2, (10**12, 16, 16)))


@pytest.mark.parametrize("shape", [(21, 16, 16), (3, 16, 21), (21, 16, 21), (2, 16, 16)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_a_batch_is_not_taken_for_one_levels_scores(shape, dtype):
    with pytest.raises(ValueError, match="For a batch of levels"):
        Level.from_array(np.full(shape, 2, dtype))


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_one_hot_vectors_are_found_on_either_axis(dtype):
    classes = np.random.default_rng(0).integers(21, size=(21, 21))
    one_hot = np.eye(21, dtype=dtype)[classes]
    for array in (one_hot, one_hot.transpose(2, 0, 1), one_hot.transpose(2, 0, 1) * 10.0):
        assert Level.from_array(array) == Level.from_array(classes)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[0, 21]], "classes from 0 to 20, got 21 in row 0 and column 1"),
        ([[-1]], "got -1"),
        ([[0.5]], "got 0.5"),
        ([1, 2], r"must have shape \(H, W\), \(21, H, W\) or \(H, W, 21\), got \(2,\)"),
        (np.zeros((20, 16, 16)), r"got \(20, 16, 16\)"),
        (np.full((21, 2, 2), np.nan), "got NaN"),
        (np.zeros((16, 0)), "got 16 rows and 0 columns"),
        (np.broadcast_to(0, (10**6, 10**6)), "got 1,000,000 rows"),
    ],
    ids=range(8),
)
def test_bad_arrays_are_refused(array, message):
    with pytest.raises(ValueError, match=message):
        Level.from_array(array)
