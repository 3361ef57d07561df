"""Counts the pairs of a file of 16-bit token IDs with NumPy's `unique`.

usage: numpy_pairs.py IDS
"""

import sys

import numpy as np

ids = np.memmap(sys.argv[1], dtype="<u2", mode="r")
# A pair fits 32 bits, so the keys that NumPy sorts are as short as can be.
pairs, counts = np.unique(ids[:-1].astype(np.uint32) << 16 | ids[1:], return_counts=True)
print(len(pairs))
