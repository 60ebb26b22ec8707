"""Adding and sampling rows of four float32 fields, of 55, 5, 5 and 5 values."""

from itertools import repeat

import numpy as np
import pytest

import fastrl
from fastrl._bench.cases import plain
from fastrl._bench.rows import BUFFERS, Race

WIDTHS = {"state": 55, "mask": 5, "regrets": 5, "strategy": 5}
CALLS = 1000
contestants = pytest.mark.parametrize("who", ["fastrl", "cpprb"])


def block(rows):
    """Blocks of different lengths have no row in common."""
    rng = np.random.default_rng(rows)
    return {name: rng.random((rows, width), np.float32) for name, width in WIDTHS.items()}


def full_buffer(who, capacity):
    """Already full, so that no timed call pays for touching a page for the first time."""
    if who == "fastrl":
        buffer = fastrl.RingBuffer(capacity, {name: (width, "float32") for name, width in WIDTHS.items()})
        extend = buffer.extend
    else:
        fields = {name: {"shape": width, "dtype": np.float32} for name, width in WIDTHS.items()}
        buffer = pytest.importorskip("cpprb").ReplayBuffer(capacity, fields)
        extend = buffer.add
    rows = block(10_000)
    for _ in range(capacity // 10_000):
        extend(**rows)
    return buffer


def check_holds(who, buffer, rows):
    """The first and the last of `rows` are among the buffer's."""
    stored = buffer.get_all_transitions() if who == "cpprb" else buffer.rows()
    for name, added in rows.items():
        column = field(stored, name)
        assert all((column == added[index]).all(1).any() for index in (0, -1))


def field(batch, name):
    return batch[name] if isinstance(batch, dict) else getattr(batch, name)


@contestants
@pytest.mark.parametrize(("form", "target"), [("arrays", 100), ("lists", 50)])
def test_add_a_row(race, sized, who, form, target):
    buffer = full_buffer(who, sized(1_000_000, 10_000))
    a, b, c, d = (column[0] if form == "arrays" else column[0].tolist() for column in block(1).values())

    def by_position():
        for _ in repeat(None, CALLS):
            buffer.add(a, b, c, d)

    def by_name():  # cpprb has no other way
        for _ in repeat(None, CALLS):
            buffer.add(state=a, mask=b, regrets=c, strategy=d)

    row = Race(
        BUFFERS, f"Add a row, from {form}", target, headline="Add a row to a buffer" * (form == "arrays")
    )
    race(row, who, by_position if who == "fastrl" else by_name, items=CALLS)
    check_holds(who, buffer, block(1))


@contestants
def test_add_many_rows(race, sized, who):
    buffer, rows = full_buffer(who, sized(1_000_000, 10_000)), block(4096)
    extend = buffer.extend if who == "fastrl" else buffer.add
    race(Race(BUFFERS, "Add 4,096 rows to 1M", 2.5), who, lambda: extend(**rows))
    check_holds(who, buffer, rows)


@contestants
@pytest.mark.parametrize(("count", "millions", "target"), [(256, 1, 10), (4096, 10, 8)])
def test_sample(race, sized, who, count, millions, target):
    buffer = full_buffer(who, sized(millions * 1_000_000, 10_000))
    work = f"Sample {count:,} rows of {millions}M"
    batch = race(
        Race(BUFFERS, work, target, headline=work * (count == 256)), who, lambda: buffer.sample(count)
    )
    sampled = np.hstack([field(batch, name) for name in WIDTHS])
    assert len(sampled) == count
    assert plain.are_rows_of(sampled, np.hstack(list(block(10_000).values())))
