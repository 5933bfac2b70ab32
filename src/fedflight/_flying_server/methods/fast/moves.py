"""The annealer's moves. Each edits the state around one round, and `is_admissible` then says if it may stand."""

import math

from fedflight._flying_server.methods.fast.chance import (
    any_candidate,
    any_member,
    any_neighbour,
    any_place,
    any_place_of,
    below,
    place_around,
    uniform,
)
from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.placing import crossing, nearest_share, place_near
from fedflight._flying_server.methods.fast.scoring import distance_m
from fedflight._flying_server.methods.fast.state import (
    State,
    device_at,
    flip,
    index_in,
    reverse,
    round_at,
    save_member,
    shift,
)
from fedflight._numerics.compiled import Record, inlined, routine, spliced

_HOMES_TRIED = 5


@routine
def _refit(model: Model, state: State, place: int) -> None:
    """Place a stop anew: where it is, on one of its two legs, or on the shortcut between its neighbours."""
    before, round_, after = round_at(state, place - 1), round_at(state, place), round_at(state, place + 1)
    draw, share = uniform(state.ledger), uniform(state.ledger)
    if draw < 0.35:
        before = after = round_
    elif draw < 0.45:
        before = round_
    elif draw < 0.55:
        after = round_
    elif draw < 0.85:
        share = nearest_share(before.x, before.y, after.x, after.y, round_.x, round_.y)
    place_near(model, state, place, before.x + share * (after.x - before.x), before.y + share * (after.y - before.y))
    if place > 1 and model.places[place].broadcast_reach_m < model.rules.extent_m:
        before = round_at(state, place - 1)
        place_near(model, state, place - 1, before.x, before.y)


@spliced
def _nudge(model: Model, state: State, place: int) -> None:
    """Move one stop, or a short run of them together, by a step of any scale."""
    ledger, round_ = state.ledger, round_at(state, place)
    scale_m = max(round_.leg_s + round_at(state, place + 1).leg_s, round_.busy_s) * model.rules.cruise_mps
    step_m = (scale_m + model.rules.extent_m / len(state.order)) * uniform(ledger) ** 4
    dx, dy = step_m * (uniform(ledger) - 0.5), step_m * (uniform(ledger) - 0.5)
    for moved in range(place, min(place + 1 + int(6 * uniform(ledger) ** 4), len(state.order) - 1)):
        place_near(model, state, moved, round_at(state, moved).x + dx, round_at(state, moved).y + dy)


@spliced
def _wander(model: Model, state: State, place: int) -> None:
    """Make both legs of a stop last as long as their devices compute, since flying can cost less than hovering."""
    before, round_, after = round_at(state, place - 1), round_at(state, place), round_at(state, place + 1)
    speed_mps = model.rules.cruise_mps
    reach_m, next_reach_m = round_.busy_s * speed_mps, after.busy_s * speed_mps
    x, y = before.x + reach_m * (uniform(state.ledger) - 0.5), before.y + reach_m * (uniform(state.ledger) - 0.5)
    x, y = crossing((before.x, before.y, reach_m), (after.x, after.y, next_reach_m), x, y)
    place_near(model, state, place, x, y)


@inlined
def _is_short(state: State, device: int, lap: int) -> bool:
    return state.members[device].visits < state.members[device].least or state.lap_visits[device, lap] == 0


@routine
def _place_for(model: Model, state: State, device: int, place: int) -> int:
    """A place in the same lap that is near this one in time, or near the device in space."""
    first, last = model.places[place].lap_first, model.places[place].lap_last
    if uniform(state.ledger) < 0.5:
        other = any_place_of(state, any_neighbour(model, state.ledger, device))
        if first <= other <= last:
            return other
    return place_around(state.ledger, place, first, last)


@routine
def _rehome(model: Model, state: State, device: int, place: int) -> None:
    """Give a device that has left `place` another round, the most promising of a few."""
    site, width, home, best_m = model.devices[device], state.ledger.width, 0, math.inf
    for _ in range(_HOMES_TRIED):
        other = _place_for(model, state, device, place)
        round_ = round_at(state, other)
        reach_m = model.reach_m[model.places[other].payload, min(round_.size + 1, width), site.radio]
        miss_m = distance_m(site.x - round_.x, site.y - round_.y) - reach_m
        if miss_m < best_m and other != place and index_in(state, round_, device) < 0:
            home, best_m = other, miss_m
            if miss_m < 0:
                break
    state.ledger.work += 2 * _HOMES_TRIED
    if home:
        round_ = round_at(state, home)
        rival = any_member(state, round_)
        can_leave = state.members[rival].visits > state.members[rival].least
        if round_.size == width or (can_leave and uniform(state.ledger) < 0.5):
            flip(model.places, state, round_, rival)
        flip(model.places, state, round_, device)
        _refit(model, state, home)


@spliced
def _regroup(model: Model, state: State, place: int) -> None:
    """One device leaves the round, or one joins, or both. They may go to, or come from, another round."""
    ledger, round_, draw = state.ledger, round_at(state, place), uniform(state.ledger)
    leaving = joining = -1
    if draw < 0.7 or round_.size == ledger.width:
        leaving = any_member(state, round_)
    if draw > 0.3 or round_.size == model.rules.min_participants:
        joining = any_candidate(model, state, place)
        if index_in(state, round_, joining) >= 0:
            return
    if leaving >= 0:
        flip(model.places, state, round_, leaving)
    is_placed = leaving < 0
    if joining >= 0:
        if state.members[joining].visits == state.members[joining].most or uniform(ledger) < 0.35:
            source = round_at(state, any_place_of(state, joining))
            flip(model.places, state, source, joining)
            if leaving >= 0 and index_in(state, source, leaving) < 0:
                flip(model.places, state, source, leaving)
                is_placed = True
            _refit(model, state, source.place)
        flip(model.places, state, round_, joining)
    if not is_placed and (_is_short(state, leaving, model.places[place].lap) or uniform(ledger) < 0.15):
        _rehome(model, state, leaving, place)
    _refit(model, state, place)


@spliced
def _relocate(model: Model, state: State, place: int) -> None:
    """Fly the round at another place in its lap."""
    target = _place_for(model, state, any_member(state, round_at(state, place)), place)
    shift(model.places, state, place, target)
    before, round_, after = round_at(state, target - 1), round_at(state, target), round_at(state, target + 1)
    share = uniform(state.ledger)
    if uniform(state.ledger) < 0.5:
        share = nearest_share(before.x, before.y, after.x, after.y, round_.x, round_.y)
    place_near(model, state, target, before.x + share * (after.x - before.x), before.y + share * (after.y - before.y))


@spliced
def _respawn(model: Model, state: State, place: int) -> None:
    """Dissolve the round, and spend it beside another: as a copy of that one, or on a share of its devices."""
    ledger, round_, at = state.ledger, round_at(state, place), model.places[place]
    target = place_around(ledger, place, at.lap_first, at.lap_last)
    if target == place:
        return
    twin = round_at(state, target)
    for index in range(round_.size - 1, -1, -1):
        device = device_at(state, round_, index)
        if index_in(state, twin, device) < 0:
            flip(model.places, state, round_, device)
            if _is_short(state, device, at.lap):
                _rehome(model, state, device, place)
    splits = uniform(ledger) < 0.3
    for index in range(twin.size - 1, -1, -1):
        device = device_at(state, twin, index)
        if index_in(state, round_, device) < 0 and round_.size < ledger.width:
            if splits and round_.size >= twin.size:
                break
            flip(model.places, state, round_, device)
            if splits and twin.size > model.rules.min_participants:
                flip(model.places, state, twin, device)
    shift(model.places, state, place, target)
    other, share = round_at(state, 2 * target - twin.place), uniform(ledger) ** 2
    place_near(model, state, target, twin.x + share * (other.x - twin.x), twin.y + share * (other.y - twin.y))
    if splits:
        _refit(model, state, twin.place)


@spliced
def _reroute(model: Model, state: State, place: int) -> None:
    """Reverse a stretch of the lap, or exchange two stretches that follow each other."""
    ledger, at = state.ledger, model.places[place]
    other = _place_for(model, state, any_member(state, round_at(state, place)), place)
    first, last = min(place, other), max(place, other)
    if uniform(ledger) < 0.1:
        first, last = (at.lap_first, last) if uniform(ledger) < 0.5 else (first, at.lap_last)
    if first == last or last - first > 400:
        return
    reverse(state, first, last)
    if uniform(ledger) < 0.5:
        middle = first + below(ledger, last - first)
        reverse(state, first, middle)
        if uniform(ledger) < 0.7:
            reverse(state, middle + 1, last)
    _refit(model, state, first)
    _refit(model, state, last)


@spliced
def _relevel(state: State, round_: Record) -> None:
    """Change the data of one participant, of them all, or of every device: even data give even weights."""
    ledger, draw = state.ledger, uniform(state.ledger)
    level_bits = state.members[any_member(state, round_)].data_bits
    if uniform(ledger) < 0.6:
        level_bits *= 1 + (uniform(ledger) - 0.6) * uniform(ledger) ** 3
    elif uniform(ledger) < 0.4:
        level_bits = 0.0
    everyone = draw * len(state.members) < 0.5
    for index in range(len(state.members) if everyone else round_.size if draw < 0.5 else 1):
        device = index if everyone else device_at(state, round_, index) if draw < 0.5 else any_member(state, round_)
        save_member(state, device)
        state.members[device].level_bits = level_bits


@spliced
def propose(model: Model, state: State) -> None:
    place, draw = any_place(model, state.ledger), uniform(state.ledger)
    round_ = round_at(state, place)
    if draw < 0.45:
        _regroup(model, state, place)
    elif draw < 0.55:
        _relocate(model, state, place)
    elif draw < 0.67:
        _respawn(model, state, place)
    elif draw < 0.70:
        _reroute(model, state, place)
    elif draw < 0.73 and model.rules.mixing_limit < 1:
        _relevel(state, round_)
    elif draw < 0.80 and round_.busy_s > round_.leg_s:
        _wander(model, state, place)
    elif draw < 0.88:
        _refit(model, state, place)
    else:
        _nudge(model, state, place)


@routine
def is_admissible(model: Model, state: State) -> bool:
    """Whether every round still has enough participants, and every device its visits."""
    for entry in range(state.ledger.changes):
        slot, device, lap = state.changes[entry, 0], state.changes[entry, 1], state.changes[entry, 2]
        too_often = state.members[device].visits > state.members[device].most
        if too_often or _is_short(state, device, lap) or state.rounds[slot].size < model.rules.min_participants:
            return False
    return True
