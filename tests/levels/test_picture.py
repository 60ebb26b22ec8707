import numpy as np
import pytest

from fastrl.levels import play, replay, save_picture, survey
from tests.levels.cases import EVERY_TILE, flat, gap, wall

Image = pytest.importorskip("PIL.Image")
SKY, PATH, FAILURE = (236, 243, 248), (24, 84, 214), (226, 28, 52)


@pytest.fixture
def draw(tmp_path):
    def pixels(level, *game):
        save_picture(level, tmp_path / "level.png", *game)
        with Image.open(tmp_path / "level.png", formats=["PNG"]) as image:
            return np.asarray(image.convert("RGB"))

    return pixels


def columns_with(colour, pixels):
    return set(((pixels == colour).all(axis=2).any(axis=0).nonzero()[0] // 8).tolist())


def test_every_tile_shows(draw):
    pixels = draw(f"-{EVERY_TILE}MF")
    assert pixels.shape == (8, 8 * (len(EVERY_TILE) + 3), 3)
    assert (pixels[4, 4::8] == SKY).all(axis=1).tolist() == [True] + [False] * (len(EVERY_TILE) + 2)


def test_a_win_is_a_path_without_a_cross(draw):
    pixels = draw(flat(40), play(flat(40)))
    assert columns_with(PATH, pixels) >= set(range(1, 39))
    assert not columns_with(FAILURE, pixels)


def test_each_failure_of_a_survey_is_crossed(draw):
    pixels = draw(survey(flat(96, wall(20, 9), wall(70, 9))))
    assert columns_with(FAILURE, pixels) == {18, 19, 20, 68, 69, 70}
    assert columns_with(PATH, pixels) >= set(range(72, 95))


def test_a_fall_out_of_the_level_is_crossed_at_its_edge(draw):
    level = flat(40, gap(5, 20))
    assert columns_with(FAILURE, draw(level, replay(level, [2] * 99))[-16:])


def test_a_very_wide_level_is_drawn_smaller(draw):
    assert draw(flat(20_000)).shape == (16, 20_000, 3)


def test_a_bad_game_writes_nothing(tmp_path):
    with pytest.raises(TypeError, match="game must be a Playthrough, got list"):
        save_picture(flat(9), tmp_path / "level.png", [[0, 0]])
    assert not list(tmp_path.iterdir())
