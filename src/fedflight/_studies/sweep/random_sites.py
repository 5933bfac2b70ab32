"""Sites drawn from a seed, in place of a scenario's own."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITES
from fedflight._core.places import Place
from fedflight._core.schema import Document, Length, LengthOrZero, Table, Whole

SiteCount = Annotated[Whole, Field(ge=1, le=MAX_SITES)]


class Scatter(Table):
    """Uniform in a rectangle, or normal about `clusters` centres that are."""

    count: SiteCount
    width_m: LengthOrZero
    height_m: LengthOrZero | None = None
    centre: Place | None = None
    clusters: SiteCount | None = None
    spread_m: Length | None = None

    @model_validator(mode="after")
    def _clusters_have_a_spread(self) -> Self:
        if (self.clusters is None) != (self.spread_m is None):
            raise ValueError("needs both clusters and spread, or neither.")
        return self

    def offsets_m(self, rng: np.random.Generator) -> Array:
        """Shape (site, 2). A larger `count` keeps the first sites, so that counts are compared on like ground."""
        size_m = np.array([self.width_m, self.width_m if self.height_m is None else self.height_m])
        uniform_m = (rng.random((self.clusters or self.count, 2)) - 0.5) * size_m
        if self.clusters is None or self.spread_m is None:
            return uniform_m
        return uniform_m[np.arange(self.count) % self.clusters] + rng.normal(0, self.spread_m, (self.count, 2))


class RandomSites(Table):
    devices: Scatter | None = None
    uavs: Scatter | None = None
    targets: Scatter | None = None

    def placed_in(self, document: Document, seed: int) -> Document:
        """`document`, which is in metres, with new sites in each table that is named here."""
        placed = dict(document)
        for stream, (name, scatter) in enumerate(self):
            if scatter is not None:
                if not isinstance(table := document.get(name, {}), dict):
                    raise InputError(f"{name} must be a table of keys and values.")
                sites = _draw(scatter, name, table.get("sites"), np.random.default_rng([seed, stream]))
                placed[name] = table | {"sites": sites}
        return placed


def _draw(scatter: Scatter, name: str, old_sites: Any, rng: np.random.Generator) -> list[Document]:
    """New sites take over the old ones' own settings, such as a modality, in the same proportions."""
    old = [site for site in old_sites if isinstance(site, dict)] if isinstance(old_sites, list | tuple) else []
    centre_m = scatter.centre.position_m if scatter.centre else _middle_m(old, name)
    settings = [{key: value for key, value in site.items() if key != "id"} for site in old] or [{}]
    return [
        settings[index * len(settings) // scatter.count] | {"x": x, "y": y}
        for index, (x, y) in enumerate((centre_m + scatter.offsets_m(rng)).round(2).tolist())
    ]


def _middle_m(sites: list[Document], name: str) -> Array:
    if not sites:
        raise InputError(
            f"random_sites.{name}.centre is missing, and the scenario has no {name} to find it from. "
            "Give it like centre = { x = 0, y = 0 }."
        )
    positions_m = np.array([Place.from_document({key: site.get(key) for key in "xy"}).position_m for site in sites])
    return (positions_m.min(axis=0) + positions_m.max(axis=0)) / 2
