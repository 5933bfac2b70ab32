"""The cost of a draft under edit: its energy, plus a price on each limit that it breaks."""

import math

from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.state import State, device_at, mark_moved, round_at, save_round
from fedflight._numerics.compiled import Record, inlined, routine
from fedflight._numerics.visibility import is_blocked, shortest_way, sight_work

# Each is well inside what `check` forgives.
_REACH_TOLERANCE = 1e-8
_TOLERANCE = 1e-7

# Work is counted in units of about the time that one round's data take to score.
_DISTANCE_WORK = 2


@inlined
def distance_m(dx: float, dy: float) -> float:
    return math.sqrt(dx * dx + dy * dy)


@inlined
def _interpolate(table: Record, position: float) -> float:
    index = min(int(position), len(table) - 2)
    return table[index] + (position - index) * (table[index + 1] - table[index])


@inlined
def _span_s(rules: Record, dx: float, dy: float) -> float:
    """The time of a straight leg, less the wind's drift, which is the same on every way between two points."""
    return distance_m(rules.stretch_xx * dx + rules.stretch_xy * dy, rules.stretch_xy * dx + rules.stretch_yy * dy)


@inlined
def _score_leg(model: Model, ledger: Record, round_: Record, before: Record) -> None:
    rules, obstacles, dx, dy = model.rules, model.obstacles, round_.x - before.x, round_.y - before.y
    way_s, round_.stray_m = _span_s(rules, dx, dy), 0.0
    if len(obstacles.walls):
        ledger.work += sight_work(obstacles)
        if is_blocked(obstacles, before.x, before.y, round_.x, round_.y):
            around_s, _, work = shortest_way(obstacles, before.x, before.y, round_.x, round_.y)
            ledger.work += work
            if around_s < math.inf:
                way_s = around_s
            else:
                round_.stray_m = 100 * rules.extent_m
    round_.leg_s = way_s + rules.drift_x * dx + rules.drift_y * dy
    round_.least_leg_s = way_s * rules.hurry + rules.top_drift_x * dx + rules.top_drift_y * dy


@inlined
def _score_distances(model: Model, state: State, round_: Record) -> None:
    place, before, step_m = model.places[round_.place], round_at(state, round_.place - 1), model.rules.loss_step_m
    _score_leg(model, state.ledger, round_, before)
    loss = farthest_m = 0.0
    for index in range(round_.size):
        device = model.devices[device_at(state, round_, index)]
        away_m = distance_m(device.x - round_.x, device.y - round_.y)
        reach_m = model.reach_m[place.payload, round_.size, device.radio]
        round_.stray_m += max(away_m * (1 - _REACH_TOLERANCE) - reach_m, 0.0)
        loss += _interpolate(model.loss, min(away_m, max(reach_m, 0.0)) / step_m)
        farthest_m = max(farthest_m, distance_m(device.x - before.x, device.y - before.y))
    round_.stray_m += max(farthest_m * (1 - _REACH_TOLERANCE) - place.broadcast_reach_m, 0.0)
    heard_m = min(farthest_m, max(place.broadcast_reach_m, 0.0))
    round_.uplink_j = loss * model.uplink_j[place.payload, round_.size]
    round_.broadcast_j = place.broadcast_j * _interpolate(model.loss, heard_m / step_m)
    round_.travel_j = round_.leg_s * model.rules.flight_w + round_.uplink_j + round_.broadcast_j
    state.ledger.work += _DISTANCE_WORK + round_.size


@inlined
def _score_data(model: Model, state: State, round_: Record) -> None:
    place = model.places[round_.place]
    total_bits = squares = step_s = step_j = 0.0
    for index in range(round_.size):
        device = device_at(state, round_, index)
        bits = state.members[device].data_bits
        total_bits, squares = total_bits + bits, squares + bits * bits
        step_s = max(step_s, bits * model.devices[device].step_s_per_bit)
        step_j += bits * model.devices[device].step_j_per_bit
    round_.busy_s = busy_s = step_s * place.steps
    flight_j = round_.leg_s * model.rules.flight_w
    if busy_s > round_.leg_s:
        flight_j = busy_s * _interpolate(model.waiting_w, round_.leg_s / busy_s * (len(model.waiting_w) - 1))
    round_.drain_j = flight_j + round_.broadcast_j
    round_.energy_j = round_.drain_j + round_.uplink_j + step_j * place.steps
    round_.time_s = max(round_.least_leg_s, busy_s)
    round_.mixing = place.mixing_weight * squares / (total_bits * total_bits) if round_.size else 0.0
    state.ledger.work += 1 + round_.size // 4


@inlined
def _spread_data(model: Model, state: State) -> None:
    """A device's data follow from its visits, and count in every round that it takes part in."""
    for entry in range(state.ledger.members_saved):
        device, member = model.devices[state.saved_members[entry]], state.members[state.saved_members[entry]]
        bits = min(max(device.min_bits / member.visits, member.level_bits), device.max_bits)
        if bits != member.data_bits:
            member.data_bits, seat = bits, member.first_seat
            while seat >= 0:
                save_round(state, state.rounds[seat // state.ledger.width])
                seat = state.seats[seat].next


@inlined
def _cost_j(rules: Record, ledger: Record, energy: float, stray: float, drain: float, time: float, mix: float) -> float:
    return (
        energy
        + ledger.stray_price * stray
        + ledger.drain_price * max(drain - rules.spare_j, 0.0)
        + ledger.time_price * max(time - rules.spare_s, 0.0)
        + ledger.mixing_price * max(mix - rules.mixing_limit, 0.0)
    )


@routine
def settle_accounts(model: Model, state: State, allowed_rise_j: float) -> bool:
    """Score the edited rounds. If the cost rises by no more than allowed, enter them in the ledger and say so."""
    rules, ledger = model.rules, state.ledger
    travel_j, stray_m, energy_j = ledger.travel_j, ledger.stray_m, ledger.energy_j
    drain_j, time_s, mixing = ledger.drain_j, ledger.time_s, ledger.mixing
    allowed_j = _cost_j(rules, ledger, energy_j, stray_m, drain_j, time_s, mixing) + allowed_rise_j
    for entry in range(ledger.rounds_saved):
        old = state.saved_rounds[entry]
        new = state.rounds[old.slot]
        if new.moved:
            _score_distances(model, state, new)
            travel_j, stray_m = travel_j + new.travel_j - old.travel_j, stray_m + (new.stray_m - old.stray_m)
    if travel_j + rules.least_compute_j + ledger.stray_price * stray_m > allowed_j:
        return False
    _spread_data(model, state)
    for entry in range(ledger.rounds_saved):
        old = state.saved_rounds[entry]
        new = state.rounds[old.slot]
        _score_data(model, state, new)
        energy_j, drain_j = energy_j + (new.energy_j - old.energy_j), drain_j + (new.drain_j - old.drain_j)
        time_s, mixing = time_s + (new.time_s - old.time_s), mixing + (new.mixing - old.mixing)
    if _cost_j(rules, ledger, energy_j, stray_m, drain_j, time_s, mixing) > allowed_j:
        return False
    ledger.travel_j, ledger.stray_m, ledger.energy_j = travel_j, stray_m, energy_j
    ledger.drain_j, ledger.time_s, ledger.mixing = drain_j, time_s, mixing
    return True


@routine
def open_accounts(model: Model, state: State) -> None:
    """Score every round, as one edit."""
    for place in range(1, len(state.order)):
        mark_moved(state, round_at(state, place))
    settle_accounts(model, state, math.inf)


@inlined
def recount_strays(state: State) -> None:
    """The running total drifts by rounding, and this one must be exactly zero when no stop strays."""
    state.ledger.stray_m = 0.0
    for slot in range(len(state.rounds)):
        state.ledger.stray_m += state.rounds[slot].stray_m


@inlined
def misses(rules: Record, ledger: Record) -> tuple[float, float, float, float]:
    """By how much reach, battery, duration and accuracy are missed, each as a share of its scale."""
    return (
        max(ledger.stray_m - _TOLERANCE, 0.0) / rules.extent_m,
        max((ledger.drain_j - rules.spare_j * (1 + _TOLERANCE)) / (ledger.drain_j + 1), 0.0),
        max((ledger.time_s - rules.spare_s * (1 + _TOLERANCE)) / (ledger.time_s + 1), 0.0),
        max(ledger.mixing - rules.mixing_limit - _TOLERANCE, 0.0),
    )
