"""What a plan's decisions lead to: times, received powers and energy, whether or not they break a limit."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.slack import TOLERANCE
from fedflight._flying_server.links import uplink_airtime_s
from fedflight._flying_server.plan import Decisions, Visits
from fedflight._flying_server.problem import Problem


@dataclass(frozen=True, eq=False)
class Path:
    """The flown polyline. Segment i joins points i and i + 1, and belongs to `leg_of_segment[i]`."""

    points_m: Array
    leg_of_segment: IntArray
    segment_s: Array
    airspeed_mps: Array
    leg_s: Array


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Energies have shape (round,), except `flight_j`, which has a value for each leg.

    `uplink_power_w`, `received_w`, `heard_w` and `compute_s` follow `visits`. `heard_w` is the mean power with which
    the broadcast before its round reaches a participant. `mixing` is each round's sum of squared weights.
    """

    problem: Problem
    path: Path
    visits: Visits
    uplink_power_w: Array
    received_w: Array
    heard_w: Array
    compute_s: Array
    mixing: Array
    duration_s: float
    flight_j: Array
    hover_j: Array
    compute_j: Array
    uplink_j: Array
    broadcast_j: Array

    @property
    def energy_parts_j(self) -> dict[str, float]:
        return {
            "flight": float(self.flight_j.sum()),
            "hover": float(self.hover_j.sum()) + self.problem.charged_idle_j,
            "take-off and landing": self.problem.vertical_j,
            "computation": float(self.compute_j.sum()),
            "uplink": float(self.uplink_j.sum()),
            "broadcast": float(self.broadcast_j.sum()),
        }

    @property
    def energy_j(self) -> float:
        """The objective, (33)."""
        return sum(self.energy_parts_j.values())

    @property
    def battery_j(self) -> float:
        """What the UAV's own battery pays."""
        own = self.flight_j.sum() + self.hover_j.sum() + self.broadcast_j.sum()
        return float(own) + self.problem.idle_j + self.problem.vertical_j


def trace_path(
    problem: Problem, waypoints_m: Array, airspeed_mps: Array | None, corners_m: tuple[Array, ...] | None
) -> Path:
    legs = np.arange(problem.rounds + 1)
    airspeed = np.full(len(legs), problem.max_airspeed_mps)
    if airspeed_mps is not None:
        # An excess that `check` forgives is not flown: against a strong wind, it would save far more than its share.
        airspeed = np.where(np.abs(airspeed_mps / airspeed - 1) <= TOLERANCE, airspeed, airspeed_mps)
    points, leg_of_segment = waypoints_m, legs
    if corners_m is not None:
        turns = np.array([len(corners) for corners in corners_m])
        points = np.insert(waypoints_m, np.repeat(legs + 1, turns), np.concatenate(corners_m), axis=0)
        leg_of_segment = np.repeat(legs, turns + 1)
    segment_s = problem.flight.leg_time_s(np.diff(points, axis=0), airspeed[leg_of_segment])
    return Path(points, leg_of_segment, segment_s, airspeed, np.bincount(leg_of_segment, segment_s).astype(float))


def visit_losses(problem: Problem, waypoints_m: Array, visits: Visits) -> tuple[Array, Array]:
    """Each visit's path loss from its own round's stop, and from the stop before."""
    devices_m = problem.positions_m[visits.device]
    now, before = (np.hypot(*(waypoints_m[visits.round + ahead] - devices_m).T) for ahead in (1, 0))
    return problem.loss(now), problem.loss(before)


def compute_time_s(problem: Problem, visits: Visits, data_bits: Array) -> Array:
    """Each visit's local training, (7)."""
    return (data_bits * problem.step_s_per_bit)[visits.device] * problem.local_steps[visits.round]


def evaluate(problem: Problem, decisions: Decisions) -> Evaluation:
    radio, flight = problem.radio, problem.flight
    path = trace_path(problem, decisions.waypoints_m, decisions.airspeed_mps, decisions.corners_m)
    visits = Visits.of(decisions.participants)
    power_w = np.concatenate(decisions.uplink_power_w)
    uplink_loss, broadcast_loss = visit_losses(problem, decisions.waypoints_m, visits)
    data_bits = decisions.data_bits[visits.device]
    total_bits = visits.sum_by_round(data_bits)
    squares = visits.sum_by_round(data_bits**2)
    airtime_s = np.array([uplink_airtime_s(radio, max(size, 1)) for size in visits.sizes.tolist()])
    return Evaluation(
        problem=problem,
        path=path,
        visits=visits,
        uplink_power_w=power_w,
        received_w=np.maximum(power_w, 0) / uplink_loss,
        heard_w=np.maximum(np.append(0.0, decisions.broadcast_power_w), 0)[visits.round] / broadcast_loss,
        compute_s=compute_time_s(problem, visits, decisions.data_bits),
        mixing=np.divide(squares, total_bits**2, out=np.ones(problem.rounds), where=total_bits > 0),
        duration_s=float(path.leg_s.sum() + decisions.hover_s.sum() + problem.idle_s.sum()) + problem.vertical_s,
        flight_j=path.leg_s * flight.power_w(path.airspeed_mps),
        hover_j=decisions.hover_s * flight.hover_power_w,
        compute_j=visits.sum_by_round(data_bits * problem.step_j_per_bit[visits.device]) * problem.local_steps,
        uplink_j=visits.sum_by_round(power_w) * airtime_s,
        broadcast_j=np.append(decisions.broadcast_power_w, 0.0) * radio.broadcast_time_s,
    )
