"""Random draws for compiled code, from a generator whose whole state is the integer field `random` of a record."""

import numpy as np

from fedflight._numerics.compiled import Record, inlined

# Knuth's 64-bit linear congruential generator, of which only the high bits are used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


@inlined
def uniform(record: Record) -> float:
    """Strictly between 0 and 1."""
    bits = np.uint64(record.random) * _MULTIPLIER + _INCREMENT
    record.random = np.int64(bits)
    return (np.int64(bits >> np.uint64(24)) + 0.5) / 2.0**40


@inlined
def below(record: Record, count: int) -> int:
    return int(uniform(record) * count)
