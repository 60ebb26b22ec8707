"""Small random changes to bytes, JSON values, arrays and tensor files."""

import copy
import json
import zlib

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

NUMBERS = [-1, 0, 1, 2, 3, 7, 1000, 2**31, 2**40, 2**61, 2**63 - 1, -(2**63)]
VALUES = [
    *NUMBERS,
    2**64,
    10**400,
    0.5,
    1e308,
    np.nan,
    np.inf,
    None,
    True,
    "",
    "x",
    "O",
    "<U9",
    [],
    {},
    [[]],
    [-1],
]
WORDS = [*map(str, NUMBERS), "nan", "1e999", "1e-320", "²", "٣", "9" * 5000, "\\ud800", "&x;", "<!--", "null"]
WORDS += [*'\n\r\t\0 |<>{}[]"#;:,-\\\ufeff']
DTYPES = ["?", "i1", ">i8", "u8", "f2", "f8", "c8", "U1", "M8[s]"]


def changed_bytes(rng, data):
    for _ in range(rng.choice([1, 1, 2, 8])):
        start, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        word, piece = rng.choice(WORDS).encode(), data[other : other + rng.randint(1, 60)]
        new = rng.choice([b"", rng.randbytes(1), word, word, piece, piece * 100])
        data = data[:start] + new + data[start + rng.choice([0, 1, len(new), len(new), 20, len(data)]) :]
    return data


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield value, key
            yield from places_in(value[key])


def change_json(rng, root):
    places = list(places_in(root))
    holder, key = rng.choice(places)
    other, other_key = rng.choice(places)
    near = holder[key] + rng.choice([-1, 1, 2]) if isinstance(holder[key], int) else rng.choice(VALUES)
    holder[key] = copy.deepcopy(rng.choice([near, near, rng.choice(VALUES), other[other_key]]))
    if rng.random() < 0.1:
        del holder[key]


def changed_array(rng, array, dtypes=DTYPES):
    if array.dtype.kind not in "biuf":
        return array[1:]
    with np.errstate(all="ignore"):
        if array.size and rng.random() < 0.7:
            array = array.copy()
            array.flat[rng.randrange(array.size)] = np.array(rng.choice([*NUMBERS, np.nan])).astype(
                array.dtype
            )
            return array
        other = np.resize(array, [rng.randint(0, 2 * length) for length in array.shape])
        return rng.choice([other, array[None], array.ravel(), array * 0, array.astype(rng.choice(dtypes))])


def read_tensors(path):
    """The name of the file's kind, its description and its arrays."""
    with safe_open(path, "numpy") as file:
        ((kind, text),), keys = file.metadata().items(), file.keys()
        return kind, json.loads(text), {key: np.array(file.get_tensor(key)) for key in keys}


def checksum(description, arrays):
    crc = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{key} {array.dtype} {array.shape}".encode() + array.tobytes(), crc)
    return crc


def change_tensors(rng, source, target):
    """Writes the file with another description or array, under a valid checksum."""
    kind, description, arrays = read_tensors(source)
    assert description.pop("crc32") == checksum(description, arrays)
    if rng.random() < 0.6:
        change_json(rng, description.get("values", description) if rng.random() < 0.7 else description)
    else:
        array = arrays.pop(key := rng.choice(list(arrays)))
        if rng.random() < 0.9:
            arrays[key] = changed_array(rng, array, ["?", "i1", "u8", "f2", "f8"])
    save_file(arrays, target, {kind: json.dumps(description | {"crc32": checksum(description, arrays)})})
