"""The ground in a report: shaded relief under the map, and each flight's profile over it."""

from itertools import pairwise

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import LightSource
from matplotlib.ticker import MaxNLocator

from fedflight._core.arrays import Array
from fedflight._physics.terrain import Ground
from fedflight._plans.timeline import Flight, Timeline
from fedflight._report import charts

_EARTH = "#8c7a5b"
_PIXELS = 240
_LEAST_RELIEF_M = 1.0
_MOST_PROFILES = 4
_MOST_SAMPLES = 3000


def datum_in_words(timeline: Timeline) -> str:
    """What the heights on the page, and in the mission files, are measured from."""
    if not timeline.flights:
        return ""
    if len(timeline.flights) > 1:
        words = "Altitudes are above each UAV's own pad"
    elif ground := timeline.ground_of(timeline.flights[0]):
        words = f"Altitudes and contours are above home, which is {ground.datum_m:.0f} m above the sea"
    else:
        words = "Altitudes are above home"
    return f"{words}." if timeline.terrain else f"{words}, and the ground between the sites is taken as flat."


def draw_relief(axes: Axes, ground: Ground, low_m: Array, high_m: Array) -> None:
    """Shade and contours, somewhat beyond a box, since the view grows to fit the figure. Unknown ground is blank."""
    spare_m = (high_m - low_m).max() / 2
    (west, south), (east, north) = np.clip([low_m - spare_m, high_m + spare_m], *ground.box_m)
    x, y = np.linspace(west, east, _PIXELS), np.linspace(north, south, _PIXELS)
    heights_m = ground.height_m(np.stack(np.meshgrid(x, y), axis=-1))
    if not np.nanmax(heights_m) - np.nanmin(heights_m) > _LEAST_RELIEF_M:
        return
    southward, eastward = np.gradient(heights_m, y[0] - y[1], x[1] - x[0])
    normals = np.stack([-eastward, southward, np.ones_like(heights_m)], axis=-1)
    light = normals @ LightSource().direction / np.linalg.norm(normals, axis=-1)
    extent = (west, east, south, north)
    axes.imshow(light, cmap="gray", vmin=0, vmax=1, alpha=0.4, extent=extent, interpolation="none", zorder=0)
    in_view_m = heights_m[(y >= low_m[1]) & (y <= high_m[1])][:, (x >= low_m[0]) & (x <= high_m[0])]
    levels_m = MaxNLocator(10).tick_values(np.nanmin(in_view_m), np.nanmax(in_view_m) + _LEAST_RELIEF_M)
    contours = axes.contour(
        x[::2], y[::2], heights_m[::2, ::2], levels_m, colors=_EARTH, linewidths=0.4, linestyles="-"
    )
    contours.set_zorder(0.5)
    for label in axes.clabel(contours, fmt="%g m", fontsize=8):
        label.set(in_layout=False, clip_on=True, zorder=0.6)


def profiles(timeline: Timeline) -> dict[str, Markup]:
    """The charts of the first few flights, by title. There are none without terrain."""
    return {
        f"Profile of {flight.id}" if timeline.has_base else "Profile": _profile(timeline, flight, ground)
        for flight in timeline.flights[:_MOST_PROFILES]
        if (ground := timeline.ground_of(flight))
    }


def _profile(timeline: Timeline, flight: Flight, ground: Ground) -> Markup:
    assert timeline.terrain
    positions_m = flight.trajectory.positions_m
    flown_m = np.append(0, np.cumsum(np.hypot(*flight.trajectory.steps_m[:, :2].T)))
    samples = [ground.under(*ends_m) for ends_m in pairwise(positions_m)]
    along_m = np.concatenate(
        [np.interp(own[0], [0, 1], ends) for own, ends in zip(samples, pairwise(flown_m), strict=True)]
    )
    every = 1 + len(along_m) // _MOST_SAMPLES
    along_m, ground_m = along_m[::every], np.concatenate([heights_m for _, heights_m in samples])[::every]
    holds = np.flatnonzero(flight.trajectory.is_hold)
    with charts.chart(3.8) as figure:
        axes = figure.subplots()
        axes.plot(flown_m, positions_m[:, 2], color=charts.INK, linewidth=1.2, label="flight", zorder=3)
        axes.plot(flown_m[holds], positions_m[holds, 2], "D", color=charts.PURPLE, markersize=3, label="stop", zorder=4)
        axes.plot(along_m, ground_m + timeline.terrain.clearance_m, color=charts.RED, linewidth=0.8, label="clearance")
        if ceiling_m := timeline.airspace.ceiling_m:
            axes.plot(along_m, ground_m + ceiling_m, "--", color=charts.BLUE, linewidth=0.8, label="ceiling")
        bottom_m = axes.get_ylim()[0] - timeline.terrain.clearance_m
        axes.fill_between(along_m, bottom_m, ground_m, color=_EARTH, alpha=0.45, linewidth=0, label="ground")
        axes.set(xlabel="distance over the ground (m)", ylabel="above home (m)", ylim=(bottom_m, None))
        axes.margins(x=0.01)
        above_sea = axes.secondary_yaxis(
            "right", (lambda z: np.add(z, ground.datum_m), lambda z: np.subtract(z, ground.datum_m))
        )
        above_sea.set_ylabel("above the sea (m)")
        axes.locator_params("x", nbins=5)
        charts.legend_below(figure, columns=5)
        return charts.inline_svg(figure, "Heights of the flight, the ground, the clearance and the ceiling")
