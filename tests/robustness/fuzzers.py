"""Each writes a damaged file into the current folder, and uses whatever its reader makes of it.

A random change may leave a valid file, so what opens must work. Most checksums are kept valid,
since otherwise nothing behind them would be reached.
"""

import io
import json
import re
import shutil
import sys
import warnings
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastrl import agents, levels, optical
from fastrl.agents import cfr
from tests.agents.helpers import ALGORITHMS, quick
from tests.buffers.samples import SAMPLES, next_batches, observation
from tests.cfr import games
from tests.optical.test_formats import FORMATS
from tests.released import RELEASED
from tests.robustness.mutations import change_json, change_tensors, changed_array, changed_bytes, read_tensors

TESTS = Path(__file__).parent.parent
POLICY = "policy.safetensors"
STORED_POLICY = RELEASED / "policies" / "cartpole.safetensors"
STORED_CFR_POLICY = RELEASED / "folders" / "cfr-kuhn-poker" / POLICY
TILES = b"X#DSQ!C@?UL12%|otT<>[]Bb*gEkrKRyGYMF"


def opened(read, name):
    """What `read` returns, or None if it refuses the file by name."""
    try:
        return read(name)
    except (FileNotFoundError, MemoryError, ValueError) as error:
        message = str(error)
    assert name in message
    assert len(message) < 2000
    return None


@contextmanager
def unless_refused(*reasons):
    """Lets through only the refusals whose message has one of `reasons`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if not any(re.search(reason, str(error)) for reason in reasons):
            raise


def plain_levels(text):
    """The levels in ASCII text as the manual describes them, or None if it must be refused."""
    parts = re.split(r"(?m)^[ \t]*;[ \t]*$", text.replace("\r", "\n"))
    if len(parts) > 1 and not parts[-1].strip():
        parts.pop()
    found = [[row.strip() for row in part.splitlines() if row.strip()] for part in parts]
    for rows in found:
        if len(rows) > 128 or len(set(map(len, rows))) != 1 or set("".join(rows)) - {*"-x", *TILES.decode()}:
            return None
    return [levels.Level("\n".join(rows)) for rows in found]


@cache
def level_texts():
    return [str(level[:48]).encode() for level in levels.example_levels().values()]


def level(rng):
    data = bytearray(b"\n;\n".join(rng.sample(level_texts(), rng.randint(1, 2))))
    for place in rng.sample(range(len(data)), rng.choice([0, 20, 200])):
        data[place] = data[place] if data[place] in b"\n;" else rng.choice(TILES)
    data = changed_bytes(rng, bytes(data)) if rng.random() < 0.7 else data
    Path("some.lvls").write_bytes(data)
    found = opened(levels.read_levels, "some.lvls")
    if re.fullmatch(rb"[\t\n\r -~]*", data):
        assert found == plain_levels(data.decode())
    found = found or opened(partial(levels.read_levels, unknown="air"), "some.lvls")
    for each in (found or [])[:2]:
        assert levels.Level(str(each), unknown="air") == each
        levels.replay(each, rng.choices(range(32), k=300), mode=rng.randrange(3), lives=1)
        rewards = levels.evaluate(each[:64], simulator=lambda part: levels.play(part, budget=50))
        assert np.isfinite(list(rewards.values())).all()
    return found


def topology(rng):
    text = rng.choice(list(FORMATS.values())).encode()
    if text[0] == ord("{") and rng.random() < 0.5:
        change_json(rng, graph := json.loads(text))
        Path("net").write_text(json.dumps(graph))
    else:
        Path("net").write_bytes(changed_bytes(rng, text))
    if network := opened(optical.Topology.read, "net"):
        options = {"order": rng.choice(["hops", "length"]), "policy": rng.choice(optical.HEURISTICS)}
        assert (
            0 <= optical.blocking(network, wavelengths=2, load=3, requests=200, warmup=0, **options).mean <= 1
        )
    return network


@cache
def stored_buffer(name):
    with np.load(TESTS / "buffers" / "stored" / f"{name}-v1.npz") as file:
        return type(SAMPLES[name]()), dict(file)


def buffer(rng):
    kind, members = stored_buffer(rng.choice([*SAMPLES, "prioritized", "prioritized"]))
    members = dict(members)
    header = json.loads(members.pop("header.json"))
    numbers, settings = header["numbers"], json.dumps(header["settings"])
    for _ in range(rng.choice([1, 1, 2])):
        if rng.random() < 0.5:
            change_json(rng, rng.choice([header, numbers]))
        else:
            key = rng.choice(list(members))
            members[key] = changed_array(rng, members[key])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for key, array in members.items():
            np.save(file := io.BytesIO(), array)
            data = file.getvalue()
            archive.writestr(f"{key}.npy", changed_bytes(rng, data) if rng.random() < 0.01 else data)
    Path("buffer.npz").write_bytes(
        changed_bytes(rng, packed.getvalue()) if rng.random() < 0.1 else packed.getvalue()
    )
    loaded = opened(lambda name: kind.load(name, capacity=rng.choice([None, None, 1, 3, 50])), "buffer.npz")
    other_fields = [] if json.dumps(header.get("settings")) == settings else [r"^(obs|action)\S* must"]
    for t in range(0 if loaded is None else 12):
        with unless_refused("empty buffer", "after the last add"):
            if t % 11 == 0:
                next_batches(loaded)
            if hasattr(loaded, "update_priorities"):
                loaded.update_priorities(loaded.sample(4).keys, [1, 2, 3, 4])
        with unless_refused(*other_fields):
            if "Replay" in kind.__name__:
                loaded.add(observation(t + 6), [t, t], [1, 1], observation(t + 7), [t == 3, 0], [0, 0])
            elif hasattr(loaded, "rows") and hasattr(loaded, "extend"):
                loaded.extend(*loaded.rows())
    return loaded


def opened_tensors(rng, source, target, read, name):
    """Changes a tensor file and opens it. A checksum that was not made anew must give any change away."""
    if rng.random() < 0.9:
        change_tensors(rng, source, target)
        return opened(read, name)
    target.write_bytes(changed_bytes(rng, source.read_bytes()))
    damaged = shutil.copy(target, "damaged")  # a run that resumes replaces it
    if (result := opened(read, name)) is not None:
        np.testing.assert_equal(read_tensors(damaged), read_tensors(source))
    return result


def policy(rng):
    if loaded := opened_tensors(rng, STORED_POLICY, Path(POLICY), agents.Policy.load, POLICY):
        with unless_refused(r"^obs must have shape"):  # the file may describe other observations
            assert np.shape(loaded.act(np.zeros((2, 4)))) == (2, *np.shape(loaded.act(np.zeros(4))))
    return loaded


def cfr_policy(rng):
    read = partial(cfr.AveragePolicy.load, game="kuhn_poker")
    if loaded := opened_tensors(rng, STORED_CFR_POLICY, Path(POLICY), read, POLICY):
        assert len(loaded.action_probabilities(loaded.game.new_initial_state().child(0).child(1))) == 2
    return loaded


def run(rng):
    algorithm = rng.choice([*ALGORITHMS, "cfr"])
    if algorithm == "cfr":
        start, short = partial(cfr.solve, "kuhn_poker"), games.quick(iterations=1, evaluations=0)
        longer = replace(short, iterations=2)
    else:
        start = partial(agents.train, "CartPole-v1")
        short = quick(algorithm, steps=70, evaluations=1, eval_episodes=1, eval_max_steps=2)
        longer = replace(short, steps=140)
    if not Path(algorithm).exists():
        start(short, out=algorithm)
    shutil.rmtree("run", ignore_errors=True)
    state = Path("checkpoint", "state.safetensors")
    shutil.copytree(algorithm / state.parent, "run" / state.parent)
    with suppress(FloatingPointError):  # weights that are huge or NaN are a run that has diverged
        return opened_tensors(
            rng, algorithm / state, "run" / state, lambda out: start(longer, out=out, resume=True), "run"
        )


FUZZERS = {fuzzer.__name__: fuzzer for fuzzer in (level, topology, buffer, policy, cfr_policy, run)}


def fuzz(name, examples):
    """Returns how many of the files were opened."""
    outcomes = []

    @settings(max_examples=examples)
    @given(st.randoms(use_true_random=True))
    def attempt(rng):
        outcomes.append(FUZZERS[name](rng) is not None)

    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.figure", None)  # plots and syncs would take most of the time
        patch.setattr("os.fsync", lambda descriptor: None)
        warnings.simplefilter("ignore")
        attempt()
    return sum(outcomes)
