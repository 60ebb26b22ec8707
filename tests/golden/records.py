"""The two files that hold what the golden runs gave.

`values.npz` has every number of each run, from torch and from the native learner at the scalar level.
`digests.json` has a SHA-256 of each native run's numbers at each SIMD level, and what built the kernels.
"""

import contextlib
import hashlib
import io
import json
import platform
from pathlib import Path

import numpy as np

import fastrl

VALUES, DIGESTS = Path(__file__).with_name("values.npz"), Path(__file__).with_name("digests.json")


def config():
    """The lines of `fastrl.show_config()`, by name."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        fastrl.show_config()
    lines = (line.partition(":") for line in text.getvalue().splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}


def toolchain(level):
    """What decides the bits of a native run at this level, besides our code.

    The C library supplies exp and log. Above the scalar level, the compiler also chooses which products
    and sums to fuse.
    """
    system = f"{platform.machine()} {platform.libc_ver()[0] or platform.system()}"
    return system if level == "scalar" else f"{system}, {config()['compiler'].partition('.')[0]}"


def digest(outcome, names):
    arrays = (np.where(np.isnan(outcome[name]), np.float32("nan"), outcome[name]) for name in names)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def read_values(name, learner):
    with np.load(VALUES) as file:
        record = file[f"{name}.{learner}"]
    return {field: record[field] for field in record.dtype.names}


def read_digests():
    return json.loads(DIGESTS.read_text())


def write(native, torch):
    """`torch` maps each run's name to its outcome, and `native` each SIMD level to such a mapping."""
    records = {
        f"{name}.{learner}": np.array(
            tuple(arrays.values()), [(k, "<f4", x.shape) for k, x in arrays.items()]
        )
        for learner, outcomes in (("native", native["scalar"]), ("torch", torch))
        for name, arrays in outcomes.items()
    }
    np.savez_compressed(VALUES, **records)
    digests = {
        level: {"toolchain": toolchain(level), "runs": {name: digest(x, x) for name, x in outcomes.items()}}
        for level, outcomes in native.items()
    }
    DIGESTS.write_text(json.dumps(digests, indent=2) + "\n")
