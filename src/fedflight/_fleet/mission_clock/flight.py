"""How one UAV really flies the path of its plan."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedflight._core.arrays import Array
from fedflight._physics.aircraft import Aircraft, mean_speed_mps
from fedflight._physics.autopilot import whole_seconds
from fedflight._physics.trajectory import Activity, Trajectory

# A track's straight pieces stay this near to where the UAV is on its ramps.
TRACK_ERROR_M = 0.25
# A leg's start and its turn stretch its ramps by less than this.
_STRETCH_S = 1.0


@dataclass(frozen=True, eq=False)
class Track:
    """Where a UAV is at rising times, from its climb to its descent. In between, it moves steadily."""

    times_s: Array
    points_m: Array


def fly(aircraft: Aircraft, times_s: Array, points_m: Array, speed_mps: Array | None) -> tuple[Trajectory, Track]:
    """The trajectory, with a segment for each piece of the path, and the track along its ramps and round its corners.

    An autopilot has no clock. It is told each leg's ground speed, `speed_mps` or else the path's own, and each hold.
    """
    durations_s, autopilot = np.diff(times_s), aircraft.autopilot
    steady_mps, axes = mean_speed_mps(points_m[:, :2], durations_s), points_m.shape[1]
    is_leg = (steady_mps > 0) | np.diff(points_m[:, 2:], axis=0).any(axis=1)
    activity, round_ = np.where(is_leg, Activity.CRUISE, Activity.WAIT), np.zeros(len(is_leg), dtype=np.int64)
    if not autopilot:
        # The take-off lasts until the path starts, so that the plan's clock holds even where `check` finds it wrong.
        climbing = replace(aircraft, takeoff_s=float(times_s[0]))
        trajectory = climbing.trajectory(points_m, durations_s, steady_mps, activity, round_)
        return trajectory, Track(trajectory.en_route.times_s, points_m)

    # A vertical leg needs a speed too, though only the rate of climb or descent holds it back.
    steady_mps[is_leg & (steady_mps == 0)] = aircraft.top_airspeed_mps
    told_mps = np.minimum(steady_mps if speed_mps is None else speed_mps * is_leg, autopilot.speed_cap_mps)
    from_rest = np.append(True, ~is_leg[:-1])
    hold_ends = np.flatnonzero(~is_leg & np.append(is_leg[1:], True))
    held_s = np.bincount(np.cumsum(is_leg), durations_s * ~is_leg)[np.cumsum(is_leg)[hold_ends]]
    durations_s[hold_ends] += np.maximum(whole_seconds(held_s) - held_s, 0)
    if not is_leg.any():
        trajectory = aircraft.trajectory(points_m, durations_s, told_mps, activity, round_)
        return trajectory, Track(trajectory.en_route.times_s, points_m)
    legs_m = np.pad(np.diff(points_m, axis=0)[is_leg], ((0, 0), (0, 3 - axes)))
    flown = autopilot.fly(legs_m, told_mps[is_leg], from_rest[is_leg])
    durations_s[is_leg] = flown.durations_s
    trajectory = aircraft.trajectory(points_m, durations_s, told_mps, activity, round_)

    # Where two ramps overlap, the acceleration is at most twice the limit. A chord then errs by a dt^2 / 4.
    step_s = 2 * math.sqrt(TRACK_ERROR_M / autopilot.acceleration_mps2)
    ramp_s = float(autopilot.ramp_s(told_mps.max()))
    if legs_m[:, 2].any():
        # On a slope a ramp may be longer than any that is level.
        ramp_s = flown.longest_ramp_s
    ramp_s = min(ramp_s + _STRETCH_S, flown.durations_s.max())
    into_s = np.minimum(np.arange(step_s, ramp_s + step_s, step_s), flown.durations_s[:, None] / 2)
    edges_s = trajectory.en_route.times_s
    on_ramps_s = np.append(edges_s[:-1][is_leg, None] + into_s, edges_s[1:][is_leg, None] - into_s)
    samples_s = np.union1d(edges_s, on_ramps_s.round(6))
    moving_s = np.interp(samples_s, edges_s, np.append(0, np.cumsum(durations_s * is_leg)))
    return trajectory, Track(samples_s, points_m[0] + flown.offsets_m(moving_s)[:, :axes].round(6))
