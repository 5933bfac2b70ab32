"""How the fleet's loops are compiled. Most of a first run goes on that, so nothing is built that is never called."""

from numba import njit

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

kernel = njit(cache=True, _nrt=True, **_OPTIONS)
# Only compiled code may call a `routine`. It counts no references, so it must neither allocate nor return an array.
routine = njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
