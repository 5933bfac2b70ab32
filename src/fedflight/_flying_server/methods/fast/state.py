"""A draft under edit: the few changes from which moves are made, each of which can be undone.

A round keeps its *slot* in the tables when it changes its place in the order of flight.
"""

from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.model import Model
from fedflight._numerics.compiled import Record, Records, inlined, record_type, records, routine

_NOBODY = -1

# What a round adds to each of the ledger's totals. `travel_j` is the part of `energy_j` that no data can change,
# `drain_j` is what the battery pays, and `stray_m` is how far the stop lies outside its discs.
_TOTALS = "travel_j stray_m energy_j drain_j time_s mixing"
_ROUND = record_type(
    floats=f"x y leg_s least_leg_s busy_s uplink_j broadcast_j {_TOTALS}", integers="slot place size saved moved"
)
_MEMBER = record_type(
    floats="data_bits level_bits saved_data_bits saved_level_bits", integers="visits least most first_seat saved"
)
# A device's seats form a doubly linked list. Seat s is in the slot s // width.
_SEAT = record_type(floats="", integers="device next previous")
_LEDGER = record_type(
    floats=f"{_TOTALS} stray_price time_price drain_price mixing_price best_energy_j best_miss",
    integers="width rounds_saved members_saved changes work random",
)


class State(NamedTuple):
    """`order[place]` is a slot. The last three tables are the journal of the move in progress."""

    ledger: Record
    rounds: Records
    order: IntArray
    members: Records
    seats: Records
    lap_visits: IntArray
    saved_rounds: Records
    saved_members: IntArray
    changes: IntArray


def state_of(model: Model, draft: Draft, waypoints_m: Array, *, equal_visits: bool, seed: int) -> State:
    places, width, counts = len(waypoints_m), draft.members.shape[1], draft.visit_counts
    order, visits, devices = np.arange(places), draft.visits, model.devices
    x, y = waypoints_m.T
    rounds = records(_ROUND, places, x=x, y=y, slot=order, place=order)
    rounds["size"][1:-1] = draft.sizes

    by_device = np.argsort(visits.device, kind="stable")
    taken, ends = (np.flatnonzero(draft.seated) + width)[by_device], np.cumsum(counts)
    seats = records(_SEAT, places * width)
    seats[taken] = records(
        _SEAT, len(taken), device=visits.device[by_device], next=np.roll(taken, -1), previous=np.roll(taken, 1)
    )
    seats["previous"][taken[ends - counts]] = seats["next"][taken[ends - 1]] = _NOBODY
    members = records(
        _MEMBER,
        len(devices),
        data_bits=np.minimum(np.maximum(devices["min_bits"] / counts, draft.level_bits), devices["max_bits"]),
        level_bits=draft.level_bits,
        visits=counts,
        least=np.maximum(devices["needed_visits"], counts.min() * equal_visits),
        most=counts.min() + 1 if equal_visits else places,
        first_seat=taken[ends - counts],
    )
    lap_visits = np.zeros((len(devices), model.places["lap"].max() + 1), np.int64)
    np.add.at(lap_visits, (visits.device, model.places["lap"][visits.round + 1]), 1)
    journal = np.empty_like(rounds), np.empty(len(devices), np.int64), np.empty((8 * width + 16, 3), np.int64)
    return State(records(_LEDGER, 1, width=width, random=seed)[0], rounds, order, members, seats, lap_visits, *journal)


@inlined
def round_at(state: State, place: int) -> Record:
    return state.rounds[state.order[place]]


@inlined
def device_at(state: State, round_: Record, index: int) -> int:
    return state.seats[round_.slot * state.ledger.width + index].device


@inlined
def index_in(state: State, round_: Record, device: int) -> int:
    """Which of the round's participants the device is, or -1."""
    for index in range(round_.size):
        if device_at(state, round_, index) == device:
            return index
    return _NOBODY


@inlined
def save_round(state: State, round_: Record) -> None:
    """Call before any change to a round. It will be scored again."""
    if not round_.saved:
        state.saved_rounds[state.ledger.rounds_saved] = round_
        state.ledger.rounds_saved += 1
        round_.saved = 1


@inlined
def mark_moved(state: State, round_: Record) -> None:
    """Like `save_round`, for a change that also alters the round's distances."""
    save_round(state, round_)
    round_.moved = 1


@inlined
def save_member(state: State, device: int) -> None:
    member = state.members[device]
    if not member.saved:
        member.saved, member.saved_data_bits, member.saved_level_bits = 1, member.data_bits, member.level_bits
        state.saved_members[state.ledger.members_saved] = device
        state.ledger.members_saved += 1


@inlined
def move_stop(state: State, place: int, x: float, y: float) -> None:
    round_ = round_at(state, place)
    if x != round_.x or y != round_.y:
        mark_moved(state, round_)
        mark_moved(state, round_at(state, place + 1))
        round_.x, round_.y = x, y


@inlined
def _link(seats: Records, member: Record, seat: int, device: int) -> None:
    seats[seat].device, seats[seat].previous, seats[seat].next = device, _NOBODY, member.first_seat
    if member.first_seat != _NOBODY:
        seats[member.first_seat].previous = seat
    member.first_seat = seat


@inlined
def _unlink(seats: Records, member: Record, seat: int) -> None:
    previous, following = seats[seat].previous, seats[seat].next
    if previous == _NOBODY:
        member.first_seat = following
    else:
        seats[previous].next = following
    if following != _NOBODY:
        seats[following].previous = previous


@routine
def _flip(state: State, round_: Record, device: int, lap: int) -> None:
    seats, member, first = state.seats, state.members[device], round_.slot * state.ledger.width
    index = index_in(state, round_, device)
    change = 1 if index == _NOBODY else -1
    if change > 0:
        _link(seats, member, first + round_.size, device)
    else:
        _unlink(seats, member, first + index)
        if index < round_.size - 1:
            last = seats[first + round_.size - 1].device
            _unlink(seats, state.members[last], first + round_.size - 1)
            _link(seats, state.members[last], first + index, last)
    round_.size += change
    member.visits += change
    state.lap_visits[device, lap] += change


@routine
def flip(places: Records, state: State, round_: Record, device: int) -> None:
    """Take the device out of the round if it is there, and otherwise put it in. The round must have room."""
    mark_moved(state, round_)
    save_member(state, device)
    entry, lap = state.ledger.changes, places[round_.place].lap
    state.changes[entry, 0], state.changes[entry, 1], state.changes[entry, 2] = round_.slot, device, lap
    state.ledger.changes += 1
    _flip(state, round_, device, lap)


@routine
def shift(places: Records, state: State, origin: int, target: int) -> None:
    """Move one round to another place in its lap. Those between close up."""
    moving, step = round_at(state, origin), 1 if target > origin else -1
    mark_moved(state, moving)
    mark_moved(state, round_at(state, origin + 1))
    for place in range(origin, target, step):
        round_, now, before = round_at(state, place + step), places[place], places[place + step]
        save_round(state, round_)
        if now.payload != before.payload or now.broadcast_j != before.broadcast_j:
            round_.moved = 1
        state.order[place], round_.place = round_.slot, place
    state.order[target], moving.place = moving.slot, target
    mark_moved(state, round_at(state, target + 1))


@routine
def reverse(state: State, first: int, last: int) -> None:
    """Fly the rounds from one place to another, in one lap, the other way."""
    for place in range(first, last + 2):
        mark_moved(state, round_at(state, place))
    for offset in range((last - first + 1) // 2):
        early, late = round_at(state, first + offset), round_at(state, last - offset)
        early.place, late.place = late.place, early.place
        state.order[early.place], state.order[late.place] = early.slot, late.slot


@routine
def keep(state: State) -> None:
    ledger = state.ledger
    for entry in range(ledger.rounds_saved):
        round_ = state.rounds[state.saved_rounds[entry].slot]
        round_.saved = round_.moved = 0
    for entry in range(ledger.members_saved):
        state.members[state.saved_members[entry]].saved = 0
    ledger.rounds_saved = ledger.members_saved = ledger.changes = 0


@routine
def undo(state: State) -> None:
    ledger, changes = state.ledger, state.changes
    for entry in range(ledger.changes - 1, -1, -1):
        _flip(state, state.rounds[changes[entry, 0]], changes[entry, 1], changes[entry, 2])
    for entry in range(ledger.rounds_saved):
        saved = state.saved_rounds[entry]
        state.rounds[saved.slot], state.order[saved.place] = saved, saved.slot
    for entry in range(ledger.members_saved):
        member = state.members[state.saved_members[entry]]
        member.saved, member.data_bits, member.level_bits = 0, member.saved_data_bits, member.saved_level_bits
    ledger.rounds_saved = ledger.members_saved = ledger.changes = 0
