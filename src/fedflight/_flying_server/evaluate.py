"""What a plan's decisions lead to, whether or not they break a limit, and the least powers and hovers for its stops."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import LARGEST_DECISION, Array, IntArray
from fedflight._core.slack import TOLERANCE
from fedflight._flying_server.links import uplink_airtime_s
from fedflight._flying_server.plan import Decisions, Visits
from fedflight._flying_server.problem import Problem
from fedflight._physics.autopilot import whole_seconds
from fedflight._physics.trajectory import Activity, Trajectory

_HOLDS = (Activity.WAIT, Activity.UPLOAD, Activity.BROADCAST)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`rotors_j` follows the trajectory's segments, and the other energies have shape (round,).

    `uplink_power_w`, `received_w`, `heard_w` and `compute_s` follow `visits`. `heard_w` is the mean power with which
    the broadcast before its round reaches a participant. `mixing` is each round's sum of squared weights.
    """

    problem: Problem
    decisions: Decisions
    trajectory: Trajectory
    visits: Visits
    uplink_power_w: Array
    received_w: Array
    heard_w: Array
    compute_s: Array
    mixing: Array
    rotors_j: Array
    compute_j: Array
    uplink_j: Array
    broadcast_j: Array

    @property
    def duration_s(self) -> float:
        return self.trajectory.end_s

    @property
    def energy_parts_j(self) -> dict[str, float]:
        return {
            "flight": float(self.rotors_j[self.trajectory.activity == Activity.CRUISE].sum()),
            "hover": float(self.rotors_j[self.trajectory.is_hold].sum()) - self.problem.uncharged_j,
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
        return float(self.rotors_j.sum() + self.broadcast_j.sum())


def flown_airspeeds_mps(problem: Problem, airspeed_mps: Array | None) -> Array:
    """Each leg's airspeed. An excess that `check` forgives is not flown, as in a strong wind it could save much."""
    top_mps = np.full(problem.rounds + 1, problem.max_airspeed_mps)
    if airspeed_mps is None:
        return top_mps
    return np.where(np.abs(airspeed_mps / top_mps - 1) <= TOLERANCE, top_mps, airspeed_mps)


def polyline(waypoints_m: Array, corners_m: tuple[Array, ...] | None) -> tuple[Array, IntArray]:
    """The waypoints with the corners between them, and the leg to which each segment belongs."""
    legs = np.arange(len(waypoints_m) - 1)
    if corners_m is None:
        return waypoints_m, legs
    turns = np.array([len(corners) for corners in corners_m])
    points_m = np.insert(waypoints_m, np.repeat(legs + 1, turns), np.concatenate(corners_m), axis=0)
    return points_m, np.repeat(legs, turns + 1)


def fly(
    problem: Problem,
    waypoints_m: Array,
    hover_s: Array,
    airspeed_mps: Array | None,
    corners_m: tuple[Array, ...] | None,
) -> Trajectory:
    """Each round is a leg, a wait for its devices, their upload, and the aggregation with the broadcast."""
    legs = np.arange(problem.rounds + 1)
    points_m, leg = polyline(problem.raised_m(waypoints_m) if problem.ground else waypoints_m, corners_m)
    starts_leg = np.diff(leg, prepend=-1) > 0
    cruise_s, speed_mps = problem.aircraft.cruise(points_m, flown_airspeeds_mps(problem, airspeed_mps)[leg], starts_leg)

    upload_s = np.minimum(hover_s, problem.radio.upload_time_s)
    holds_s = np.column_stack([hover_s - upload_s, upload_s, problem.idle_s])
    if problem.aircraft.autopilot:
        # Rounds at one place share a hold. The first of them waits for what rounding adds to it.
        arrivals = np.flatnonzero((np.bincount(leg, cruise_s)[:-1] > 0) | (legs[:-1] == 0))
        shared_s = np.add.reduceat(holds_s.sum(axis=1), arrivals)
        holds_s[arrivals, 0] += np.maximum(whole_seconds(shared_s) - shared_s, 0)
    stops = np.repeat(np.flatnonzero(np.diff(leg)) + 1, len(_HOLDS))
    return problem.aircraft.trajectory(
        np.insert(points_m, stops, points_m[stops], axis=0),
        durations_s=np.insert(cruise_s, stops, holds_s.ravel()),
        speed_mps=np.insert(speed_mps, stops, 0.0),
        activity=np.insert(np.full(len(leg), Activity.CRUISE), stops, np.tile(_HOLDS, problem.rounds)),
        round_=np.insert(leg, stops, leg[stops - 1]),
    )


def legs_s(trajectory: Trajectory) -> Array:
    """How long the UAV flies to each round's stop, during which that round's devices train."""
    cruising = trajectory.activity == Activity.CRUISE
    return np.bincount(trajectory.round[cruising], trajectory.durations_s[cruising])[:-1].astype(float)


def visit_losses(problem: Problem, waypoints_m: Array, visits: Visits) -> tuple[Array, Array]:
    """Each visit's path loss from its own round's stop, and from the stop before."""
    own_m, before_m = waypoints_m[visits.round + 1], waypoints_m[visits.round]
    return problem.loss(visits.device, own_m), problem.loss(visits.device, before_m)


def compute_time_s(problem: Problem, visits: Visits, data_bits: Array) -> Array:
    """Each visit's local training, (7)."""
    return (data_bits * problem.step_s_per_bit)[visits.device] * problem.local_steps[visits.round]


def evaluate(problem: Problem, decisions: Decisions) -> Evaluation:
    radio = problem.radio
    trajectory = fly(problem, decisions.waypoints_m, decisions.hover_s, decisions.airspeed_mps, decisions.corners_m)
    visits = Visits.of(decisions.participants)
    power_w = np.concatenate(decisions.uplink_power_w)
    uplink_loss, broadcast_loss = visit_losses(problem, decisions.waypoints_m, visits)
    data_bits = decisions.data_bits[visits.device]
    total_bits = visits.sum_by_round(data_bits)
    squares = visits.sum_by_round(data_bits**2)
    airtime_s = np.array([uplink_airtime_s(radio, max(size, 1)) for size in visits.sizes.tolist()])
    return Evaluation(
        problem=problem,
        decisions=decisions,
        trajectory=trajectory,
        visits=visits,
        uplink_power_w=power_w,
        received_w=np.maximum(power_w, 0) / uplink_loss,
        heard_w=np.maximum(np.append(0.0, decisions.broadcast_power_w), 0)[visits.round] / broadcast_loss,
        compute_s=compute_time_s(problem, visits, decisions.data_bits),
        mixing=np.divide(squares, total_bits**2, out=np.ones(problem.rounds), where=total_bits > 0),
        rotors_j=problem.aircraft.energy_j(trajectory),
        compute_j=visits.sum_by_round(data_bits * problem.step_j_per_bit[visits.device]) * problem.local_steps,
        uplink_j=visits.sum_by_round(power_w) * airtime_s,
        broadcast_j=np.append(decisions.broadcast_power_w, 0.0) * radio.broadcast_time_s,
    )


def complete(
    problem: Problem,
    stops_m: Array,
    participants: tuple[IntArray, ...],
    data_bits: Array | None = None,
    airspeed_mps: Array | None = None,
    corners_m: tuple[Array, ...] | None = None,
) -> Decisions:
    """Add the least powers and hovers to (round, 2) stops, and by default the least data.

    Nothing is clipped to a limit, so `check` names the true excess. A group that no power can serve sends at its
    limits, and fails on its bits.
    """
    waypoints_m = np.vstack([problem.start_m, stops_m, problem.end_m])
    visits = Visits.of(participants)
    if data_bits is None:
        counts = np.bincount(visits.device, minlength=problem.devices)
        data_bits = problem.min_data_bits / np.maximum(counts, 1)
    if airspeed_mps is None and problem.airspeed_mps is None:
        airspeed_mps = np.full(problem.rounds + 1, problem.max_airspeed_mps)
    uplink_loss, broadcast_loss = visit_losses(problem, waypoints_m, visits)
    payloads = zip(np.maximum(visits.sizes, 1).tolist(), problem.upload_bits.tolist(), strict=True)
    uplink_w = np.array([problem.uplink_need_w(size, bits) for size, bits in payloads])[visits.round] * uplink_loss
    need_w = np.array([problem.broadcast_need_w(bits) for bits in problem.download_bits.tolist()])
    broadcast_w = visits.max_by_round(need_w[visits.round] * broadcast_loss)[1:]
    leg_s = legs_s(fly(problem, waypoints_m, np.zeros(problem.rounds), airspeed_mps, corners_m))
    wait_s = np.maximum(visits.max_by_round(compute_time_s(problem, visits, data_bits)) - leg_s, 0)
    return Decisions(
        waypoints_m,
        participants,
        visits.split(np.where(uplink_w <= LARGEST_DECISION, uplink_w, problem.max_power_w[visits.device])),
        problem.radio.upload_time_s + wait_s,
        np.where(broadcast_w <= LARGEST_DECISION, broadcast_w, problem.scenario.uav.max_power_w),
        data_bits,
        airspeed_mps,
        corners_m,
    )
