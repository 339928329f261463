"""Linear algebra on OpenBLAS's threads, a Fourier transform, and a file shared with a child."""

import os

import numpy as np  # type: ignore[import-not-found]

assert "/venv/" in np.__file__

random = np.random.default_rng(1)
whole = random.integers(-9, 10, (200, 200))
matrix = whole.astype(float)
# Integers do not go through OpenBLAS, and these are small enough to be exact as floats.
assert (matrix @ matrix == whole @ whole).all()

unknowns = random.random(200)
assert np.allclose(np.linalg.solve(matrix, matrix @ unknowns), unknowns)

wave = np.sin(2 * np.pi * 440 * np.arange(8192) / 8192)
assert np.abs(np.fft.rfft(wave)).argmax() == 440

shared = np.lib.format.open_memmap("shared.npy", "w+", np.int64, (1_000_000,))
if os.fork() == 0:
    shared[:] = np.arange(len(shared))
    os._exit(0)
assert os.wait()[1] == 0
assert shared.sum() == np.load("shared.npy").sum() == 499_999_500_000
