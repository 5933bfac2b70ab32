"""First drafts: rounds seated along a route, lap by lap."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.quotas import lap_quotas, wanted_sizes
from fedflight._flying_server.methods.fast.seating import Rounds, Seating
from fedflight._flying_server.methods.fast.track import Track
from fedflight._physics.router import Router

# How much worse than a metre of detour it is for a hub's discs to miss each other by a metre.
_APART_WEIGHT = 10


class Starts:
    """Drafts along `routes_m`, which are polylines: one that every lap follows in either direction, or one a lap."""

    def __init__(self, model: Model, router: Router, routes_m: Sequence[Array], equal_visits: bool) -> None:
        self._model, self._router, self._equal_visits = model, router, equal_visits
        self._width = model.reach_m.shape[1] - 1
        self._sizes = wanted_sizes(model, self._width)
        places = model.places[1:-1]
        self._laps = [slice(first - 1, last) for first, last in np.unique(places[["lap_first", "lap_last"]]).tolist()]
        self._may_turn = len(routes_m) < len(self._laps)
        tracks = [Track(model, router.path_m(router.nearest_open(route_m))[0]) for route_m in routes_m]
        kinds = [
            (tracks[index % len(tracks)], int(np.bincount(places["payload"][lap]).argmax()))
            for index, lap in enumerate(self._laps)
        ]
        least, radio = int(model.rules["min_participants"]), model.devices["radio"]
        seatings = {(track, load): Seating(track, model.reach_m[load][:, radio], least) for track, load in set(kinds)}
        self._seatings = [seatings[kind] for kind in kinds]

    def covering(self, hub: IntArray | None = None) -> list[Draft]:
        """Everyone served in few rounds, and the rest spread along the route or gathered at a hub, if that fits."""
        laps, sizes = [], self._sizes if hub is None else wanted_sizes(self._model, len(hub))
        for seating, lap, served in zip(self._seatings, self._laps, self._covers, strict=True):
            if served is None:
                return []
            if hub is None:
                laps.append(seating.spread(served, sizes[lap], whole_track=not self._may_turn))
            else:
                laps.append(seating.gather(served, sizes[lap], hub))
        return [draft for draft in self._joined(laps) if not self._equal_visits or np.ptp(draft.visit_counts) <= 1]

    def dealt(self, growth: float = 0.0) -> list[Draft]:
        """Visits as even as can be. Rounds have the least size at a `growth` of 0, and their wanted size at 1."""
        least = self._model.rules["min_participants"]
        sizes = np.minimum(least + np.round(growth * (self._sizes - least)), self._width).astype(np.int64)
        rows = zip(self._seatings, self._laps, lap_quotas(self._model, sizes), strict=True)
        return list(self._joined([seating.deal(quota, lap.stop - lap.start) for seating, lap, quota in rows]))

    def hubs(self, count: int) -> list[IntArray]:
        """Groups that are large enough for the accuracy limit: first those nearest the route, and then the latest."""
        model, track = self._model, self._seatings[-1].track
        enough = np.ceil(1 / max(model.rules["mixing_limit"], 1e-9) - 1e-6)
        enough = int(np.clip(enough, model.rules["min_participants"], self._width))
        found: dict[frozenset[int], tuple[float, int, IntArray]] = {}
        for size in range(enough, min(enough + 1, self._width) + 1):
            reach_m = model.reach_m[model.places["payload"][-2], size, model.devices["radio"]]
            groups = track.clusters(size)
            centres_m = track.sites_m[groups].mean(axis=1)
            miss_m = np.linalg.norm(track.sites_m[groups] - centres_m[:, None], axis=2) - reach_m[groups]
            (away_m, marks), apart_m = track.marks.query(centres_m), miss_m.max(axis=1)
            detour_m = np.maximum(away_m + apart_m, 0) + _APART_WEIGHT * np.maximum(apart_m, 0)
            for index in np.lexsort((-marks, detour_m))[: 4 * count]:
                group = groups[index][np.argsort(miss_m[index])]
                found[frozenset(group.tolist())] = detour_m[index], -marks[index], group
        return [group for *_, group in sorted(found.values(), key=lambda hub: hub[:2])[:count]]

    @cached_property
    def _covers(self) -> list[Rounds | None]:
        rows = zip(self._seatings, self._laps, lap_quotas(self._model, np.zeros_like(self._sizes)), strict=True)
        return [seating.cover(quota, lap.stop - lap.start) for seating, lap, quota in rows]

    def _joined(self, laps: list[Rounds]) -> Iterator[Draft]:
        """The laps flown all one way, and, where they share a route, back and forth."""
        stops_m = [
            self._router.nearest_open(seating.track.points_m[[mark for mark, _ in lap]])
            for seating, lap in zip(self._seatings, laps, strict=True)
        ]
        for steps in ((1, 1), (1, -1), (-1, 1))[: 3 if self._may_turn else 1]:
            groups = [group for _, group in chain(*(lap[:: steps[index % 2]] for index, lap in enumerate(laps)))]
            path_m = np.concatenate([lap_m[:: steps[index % 2]] for index, lap_m in enumerate(stops_m)])
            yield Draft.of(path_m, groups, width=self._width, devices=len(self._model.devices))
