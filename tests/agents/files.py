"""Reading and altering the files of a run, by their formats alone."""

import csv
import json
import tempfile
import zlib
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from fastrl import ReplayBuffer

STATE = "checkpoint/state.safetensors"


def weights_of(policy):
    """The arrays of its file, by name."""
    with tempfile.TemporaryDirectory() as folder:
        policy.save(path := Path(folder, "policy"))
        return load_file(path)


def metrics_in(out):
    return list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))


def buffer_in(out, kind=ReplayBuffer):
    (path,) = out.glob("checkpoint/buffer-*.npz")
    return kind.load(path)


def metadata_of(path):
    """The name of a safetensors file's one metadata entry, and its JSON."""
    with safe_open(path, "numpy") as file:
        ((name, text),) = file.metadata().items()
    return name, json.loads(text)


def counters_in(out):
    """The values of a checkpoint that are not arrays."""
    return metadata_of(out / STATE)[1]["values"]


def rewrite(path, **changes):
    """Changes entries of the metadata, and leaves a valid checksum."""
    (name, description), arrays = metadata_of(path), load_file(path)
    description |= changes
    del description["crc32"]
    crc = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{key} {array.dtype} {array.shape}".encode() + array.tobytes(), crc)
    save_file(arrays, path, {name: json.dumps(description | {"crc32": crc})})
