"""First drafts: rounds seated along a route, lap by lap."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods.fast.airways import Airways
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.quotas import lap_quotas, wanted_sizes
from fedflight._flying_server.methods.fast.seating import Rounds, Seating
from fedflight._flying_server.methods.fast.track import Track


class Starts:
    """Drafts along one route, which is given by its turning points."""

    def __init__(self, model: Model, airways: Airways, turns_m: Array, equal_visits: bool) -> None:
        self._model, self._airways, self._equal_visits = model, airways, equal_visits
        self._track = Track(model, airways.path_m(airways.nearest_open(turns_m))[0])
        self._sizes = wanted_sizes(model, self._width)
        places = model.places[1:-1]
        self._laps = [slice(first - 1, last) for first, last in np.unique(places[["lap_first", "lap_last"]]).tolist()]
        payloads = [int(np.bincount(places["payload"][lap]).argmax()) for lap in self._laps]
        least, radio = int(model.rules["min_participants"]), model.devices["radio"]
        seatings = {index: Seating(self._track, model.reach_m[index][:, radio], least) for index in set(payloads)}
        self._seatings = [seatings[payload] for payload in payloads]

    @cached_property
    def _covers(self) -> list[Rounds | None]:
        rows = zip(self._seatings, self._laps, lap_quotas(self._model, np.zeros_like(self._sizes)), strict=True)
        return [seating.cover(quota, lap.stop - lap.start) for seating, lap, quota in rows]

    def covering(self, hub: IntArray | None = None) -> Iterator[Draft]:
        """Everyone served in few rounds, and the rest spread along the route or gathered at a hub. There may be none."""
        laps, sizes = [], self._sizes if hub is None else wanted_sizes(self._model, len(hub))
        for seating, lap, served in zip(self._seatings, self._laps, self._covers, strict=True):
            if served is None:
                return
            if hub is None:
                laps.append(seating.spread(served, sizes[lap], whole_track=len(self._laps) == 1))
            else:
                laps.append(seating.gather(served, sizes[lap], hub))
        for draft in self._joined(laps):
            if not self._equal_visits or np.ptp(draft.visit_counts) <= 1:
                yield draft

    def hubs(self, count: int) -> list[IntArray]:
        """Groups that are large enough for the accuracy limit, the nearest to the track and the latest first."""
        model, track, least = self._model, self._track, self._model.rules["min_participants"]
        enough = int(np.clip(np.ceil(1 / max(model.rules["mixing_limit"], 1e-9) - 1e-6), least, self._width))
        found: dict[frozenset[int], tuple[float, int, IntArray]] = {}
        for size in range(enough, min(enough + 1, self._width) + 1):
            reach_m = model.reach_m[model.places["payload"][-2], size, model.devices["radio"]]
            groups = track.clusters(size)
            centres_m = track.sites_m[groups].mean(axis=1)
            miss_m = np.linalg.norm(track.sites_m[groups] - centres_m[:, None], axis=2) - reach_m[groups]
            away_m, marks = track.marks.query(centres_m)
            detour_m = np.maximum(away_m + miss_m.max(axis=1), 0) + 10 * np.maximum(miss_m.max(axis=1), 0)
            for index in np.lexsort((-marks, detour_m))[: 4 * count]:
                group = groups[index][np.argsort(miss_m[index])]
                found[frozenset(group.tolist())] = detour_m[index], -marks[index], group
        return [group for *_, group in sorted(found.values(), key=lambda hub: hub[:2])[:count]]

    def dealt(self, extra_seats: float = 0.0) -> Iterator[Draft]:
        """Visits as even as can be. `extra_seats` is how far rounds grow towards what the accuracy limit wants."""
        least = self._model.rules["min_participants"]
        sizes: IntArray = np.minimum(least + np.round(extra_seats * (self._sizes - least)), self._width).astype(int)
        rows = zip(self._seatings, self._laps, lap_quotas(self._model, sizes), strict=True)
        return self._joined([seating.deal(quota, lap.stop - lap.start) for seating, lap, quota in rows])

    @property
    def _width(self) -> int:
        return self._model.reach_m.shape[1] - 1

    def _joined(self, laps: list[Rounds]) -> Iterator[Draft]:
        """The laps flown all one way, and back and forth."""
        patterns = {(False,) * len(laps)}
        if len(laps) > 1:
            patterns |= {tuple(lap % 2 == odd for lap in range(len(laps))) for odd in (0, 1)}
        for pattern in sorted(patterns):
            turned = (lap[::-1] if backwards else lap for lap, backwards in zip(laps, pattern, strict=True))
            marks, groups = zip(*chain.from_iterable(turned), strict=True)
            stops_m = self._airways.nearest_open(self._track.points_m[list(marks)])
            yield Draft.of(stops_m, list(groups), width=self._width, devices=len(self._model.devices))
