"""Records the golden runs anew: `make golden`. Only for work that changes results on purpose.

Use an x86-64 Linux machine with AVX-512, since a SIMD level that the CPU lacks loses its record.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from tests.golden import records, runs


def main():
    native = {}
    for level in records.config()["simd available"].split(", "):
        os.environ["FASTRL_SIMD"] = level
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            native[level] = process.submit(runs.outcomes, "native").result()
    records.write(native, runs.outcomes("torch"))
    print(f"Recorded torch, and the native learner at the levels {', '.join(native)}.")


if __name__ == "__main__":
    main()
