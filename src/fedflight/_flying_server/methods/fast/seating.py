"""Two ways to turn one lap of a track into rounds. Each gives a mark and a group for every round, in order.

Both give every device its visits and every round its participants. A stop may miss a disc: polishing and annealing
mend that.
"""

import numpy as np
from scipy.spatial import KDTree

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods.fast.track import Track

Rounds = list[tuple[int, IntArray]]

_MARKS_TRIED = 8
_DEALING_WINDOW = 200
_TOLERANCE_M = 1e-3


class Seating:
    """`reach_m[size, device]` holds the discs, and `least` is the fewest participants that a round may have."""

    def __init__(self, track: Track, reach_m: Array, least: int) -> None:
        self.track, self._reach_m, self._least = track, reach_m, least
        marks = np.arange(len(track.points_m))
        self._crowd_miss_m = np.maximum(track.nearest_devices(marks, reach_m[least], least)[1][:, -1], _TOLERANCE_M)

    def cover(self, quotas: IntArray, rounds: int) -> Rounds | None:
        """Groups that serve everyone in at most `rounds`, with their discs widened as little as that takes."""
        if (served := self._cover(quotas, rounds, _TOLERANCE_M)) is not None:
            return served
        tight_m, loose_m = 0.0, max(float(self._reach_m[self._least].mean()), 1.0) / 8
        for _ in range(5):
            if (served := self._cover(quotas, rounds, loose_m)) is not None:
                break
            tight_m, loose_m = loose_m, 3 * loose_m
        for _ in range(3 if served else 0):
            middle_m = (tight_m + loose_m) / 2
            tighter = self._cover(quotas, rounds, middle_m)
            tight_m, loose_m, served = (tight_m, middle_m, tighter) if tighter else (middle_m, loose_m, served)
        return served

    def _cover(self, quotas: IntArray, rounds: int, slack_m: float) -> Rounds | None:
        """Serve the device farthest from the track first, at the mark that admits the largest group."""
        track, owed, served = self.track, quotas.copy(), Rounds()
        urgency_m = track.away_m - self._reach_m[self._least]
        pending, tree, left = np.arange(len(owed)), KDTree(track.sites_m), len(owed)
        for seed in np.argsort(-urgency_m, kind="stable").tolist():
            while owed[seed]:
                if 2 * left < len(pending):
                    pending = np.flatnonzero(owed)
                    tree = KDTree(track.sites_m[pending])
                looked_at = min(len(pending), 64 + 8 * len(self._reach_m))
                near = pending[np.atleast_1d(tree.query(track.sites_m[seed], k=looked_at)[1])]
                near = near[(owed[near] > 0) & (near != seed)]
                mark, group = self._largest_group(np.append(seed, near[np.argsort(-urgency_m[near])]), slack_m)
                times = int(owed[group].min())
                owed[group] -= times
                left -= int(np.count_nonzero(owed[group] == 0))
                served += [(mark, self._padded(mark, group))] * times
                if len(served) > rounds:
                    return None
        return served

    def _largest_group(self, devices: IntArray, slack_m: float) -> tuple[int, IntArray]:
        """A mark, and as many devices as can upload there together. The first is one, and early ones go first."""
        track, seed = self.track, devices[0]
        radius_m = max(self._reach_m[self._least, seed] + slack_m, 0.0)
        marks = np.array(track.marks.query_ball_point(track.sites_m[seed], radius_m, return_sorted=True), np.int64)
        marks = np.append(track.mark_of_device[seed], marks[:: 1 + len(marks) // _MARKS_TRIED])
        offsets_m = track.points_m[marks, None] - track.sites_m[devices]
        away_m = np.hypot(offsets_m[..., 0], offsets_m[..., 1]) - slack_m
        reach_m = self._reach_m[1 : len(devices) + 1, devices]
        fits = away_m[:, None] <= reach_m[: max(np.count_nonzero(reach_m[:, 0] >= away_m[0, 0]), 1)]
        sizes = np.arange(1, fits.shape[1] + 1)
        largest = np.max(sizes * (fits[..., 0] & (fits.sum(axis=2) >= sizes)), axis=1)
        best = np.lexsort((-largest, self._crowd_miss_m[marks]))[0]
        if not largest[best]:
            return int(marks[best]), devices[:1]
        return int(marks[best]), devices[fits[best, largest[best] - 1]][: largest[best]]

    def _padded(self, mark: int, group: IntArray) -> IntArray:
        if len(group) >= self._least:
            return group
        near = self.track.nearest_devices(np.array([mark]), self._reach_m[self._least], self._least)[0][0]
        return np.append(group, near[~np.isin(near, group)])[: self._least]

    def spread(self, served: Rounds, sizes: IntArray, *, whole_track: bool) -> Rounds:
        """Add the spare rounds evenly along the track, each with up to its wanted size of the nearest devices."""
        taken, spare = np.array([mark for mark, _ in served]), len(sizes) - len(served)
        marks = np.flatnonzero(self._crowd_miss_m <= _TOLERANCE_M)
        marks = np.union1d(marks if whole_track else marks[(taken.min() <= marks) & (marks <= taken.max())], taken)
        marks = np.append(taken, marks[((np.arange(spare) + 0.5) / max(spare, 1) * len(marks)).astype(int)])
        order, groups = np.argsort(marks, kind="stable"), [group for _, group in served] + [marks[:0]] * spare
        wanted, waiting = sizes[np.argsort(order)], np.arange(len(served), len(marks))
        for size in range(int(sizes.max()), self._least - 1, -1):
            tried = waiting[wanted[waiting] >= size]
            devices, miss_m = self.track.nearest_devices(marks[tried], self._reach_m[size], size)
            fits = (miss_m[:, -1] <= _TOLERANCE_M) | (size == self._least)
            for index, group in zip(tried[fits].tolist(), devices[fits], strict=True):
                groups[index] = group
            waiting = np.setdiff1d(waiting, tried[fits])
        return [(int(marks[index]), groups[index]) for index in order]

    def gather(self, served: Rounds, sizes: IntArray, hub: IntArray) -> Rounds:
        """Add the spare rounds where the track comes nearest the hub, each with its wanted size of those devices."""
        mark = int(self.track.marks.query(self.track.sites_m[hub].mean(axis=0))[1])
        served = sorted(served, key=lambda round_: round_[0])
        before = sum(other <= mark for other, _ in served)
        spare = [(mark, hub[:size]) for size in sizes[before : before + len(sizes) - len(served)]]
        return served[:before] + spare + served[before:]

    def deal(self, quotas: IntArray, rounds: int) -> Rounds:
        """Rounds of even size that give each device exactly its quota, dealt in the order of the track."""
        track, owed, served = self.track, quotas.copy(), Rounds()
        queue = np.argsort(track.mark_of_device, kind="stable")
        for left in range(rounds, 0, -1):
            queue, size = queue[owed[queue] > 0], int(owed.sum()) // left
            due = np.flatnonzero(owed == left)
            near = np.union1d(queue[: size + _DEALING_WINDOW], due)
            away_m = np.hypot(*(track.sites_m[near] - track.points_m[track.mark_of_device[queue[0]]]).T)
            miss_m = np.maximum(away_m - self._reach_m[size, near], 0)
            group = near[np.lexsort((away_m, -owed[near], miss_m, near != queue[0], owed[near] < left))[:size]]
            owed[group] -= 1
            served.append((int(np.sort(track.mark_of_device[group])[(size - 1) // 2]), group))
        return sorted(served, key=lambda round_: round_[0])
