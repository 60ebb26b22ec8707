import pytest

from fastrl._util.formats import Format

THIRD = Format("note", [lambda text: text + " two", lambda text: text + " three"])


@pytest.mark.parametrize(("version", "expected"), [(1, "one two three"), (2, "one three"), (3, "one")])
def test_content_takes_each_upgrade_after_its_version(version, expected):
    assert THIRD.upgrade("one", THIRD.check("the file", version)) == expected


@pytest.mark.parametrize("version", [0, 4, -1, 1.0, True, "1", None])
def test_other_versions_are_refused(version):
    with pytest.raises(ValueError, match=r"the file has note format version .*reads up to version 3"):
        THIRD.check("the file", version)
