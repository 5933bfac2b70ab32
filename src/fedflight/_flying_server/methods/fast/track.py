"""A route as closely spaced points at which a round might stop."""

import numpy as np
from scipy.spatial import KDTree

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods.fast.model import Model

_POINTS_FOR_EACH = 3
_EXTRA_LOOKED_AT = 4


class Track:
    """A *mark* is an index into `points_m`. `mark_of_device` is the mark nearest each device, `away_m` from it."""

    def __init__(self, model: Model, path_m: Array) -> None:
        along_m = np.append(0.0, np.cumsum(np.hypot(*np.diff(path_m, axis=0).T)))
        count = 64 + _POINTS_FOR_EACH * (len(model.places) + len(model.devices))
        marks_m = np.unique(np.append(along_m, np.linspace(0, along_m[-1], count)))
        self.points_m = np.column_stack([np.interp(marks_m, along_m, axis) for axis in path_m.T])
        self.sites_m = np.column_stack([model.devices["x"], model.devices["y"]])
        self.marks = KDTree(self.points_m)
        self.away_m, self.mark_of_device = self.marks.query(self.sites_m)
        self._sites = KDTree(self.sites_m)

    def nearest_devices(self, marks: IntArray, reach_m: Array, count: int) -> tuple[IntArray, Array]:
        """For each mark, the `count` devices whose discs hold it best, and by how much each misses it."""
        ranks = range(1, min(count + _EXTRA_LOOKED_AT, len(self.sites_m)) + 1)
        away_m, devices = self._sites.query(self.points_m[marks], k=list(ranks))
        miss_m = away_m - reach_m[devices]
        best = np.arange(len(marks))[:, None], np.argsort(miss_m, axis=1, kind="stable")[:, :count]
        return devices[best], miss_m[best]

    def clusters(self, size: int) -> IntArray:
        """Each device with its nearest others, in shape (device, size)."""
        return self._sites.query(self.sites_m, k=list(range(1, size + 1)))[1]
