"""How this package's loops are compiled.

They allocate nothing, so Numba's reference counting is off: it would cost more than the moves themselves.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit

# A NumPy structured array, and one of its elements. Compiled code reads their fields as attributes.
Records: TypeAlias = Any
Record: TypeAlias = Any

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Python calls a `kernel`. Only compiled code may call a `routine`, or an `inlined`, which is a small and hot one.
kernel = njit(cache=True, **_OPTIONS)
routine = njit(no_cpython_wrapper=True, **_OPTIONS)
inlined = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def record_type(*, floats: str, integers: str = "") -> np.dtype:
    """A structured type with the fields that the two strings name."""
    return np.dtype([(name, np.float64) for name in floats.split()] + [(name, np.int64) for name in integers.split()])


def records(dtype: np.dtype, count: int, **columns: Any) -> Records:
    """`count` records, zero in every field that is not given."""
    table = np.zeros(count, dtype)
    for name, column in columns.items():
        table[name] = column
    return table
