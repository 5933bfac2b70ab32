"""Random draws for the moves, from a generator whose whole state is one integer of the ledger."""

import math

import numpy as np

from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.state import State, device_at, round_at
from fedflight._numerics.compiled import Record, inlined, routine

# Knuth's 64-bit linear congruential generator, of which only the high bits are used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_FARTHEST_SHIFT = 200


@inlined
def uniform(ledger: Record) -> float:
    """Strictly between 0 and 1."""
    bits = np.uint64(ledger.random) * _MULTIPLIER + _INCREMENT
    ledger.random = np.int64(bits)
    return (np.int64(bits >> np.uint64(24)) + 0.5) / 2.0**40


@inlined
def below(ledger: Record, count: int) -> int:
    return int(uniform(ledger) * count)


@inlined
def any_place(model: Model, ledger: Record) -> int:
    """A round's place. Under an accuracy limit the late ones, which weigh most in it, come up more often."""
    rounds = len(model.places) - 2
    if model.rules.mixing_limit < 1 and 4 * model.rules.mixing_horizon < rounds and uniform(ledger) < 0.25:
        return max(rounds + int(2 * model.rules.mixing_horizon * math.log(uniform(ledger))), 1)
    return 1 + below(ledger, rounds)


@routine
def place_around(ledger: Record, place: int, first: int, last: int) -> int:
    """A place from `first` to `last`, more likely the nearer it is to `place`."""
    step = 1 + int(uniform(ledger) ** 3 * min(last - first, _FARTHEST_SHIFT))
    if uniform(ledger) < 0.5:
        step = -step
    return place + step if first <= place + step <= last else min(max(place - step, first), last)


@inlined
def any_member(state: State, round_: Record) -> int:
    return device_at(state, round_, below(state.ledger, round_.size))


@inlined
def any_neighbour(model: Model, ledger: Record, device: int) -> int:
    return model.neighbours[device, below(ledger, model.neighbours.shape[1])]


@routine
def any_place_of(state: State, device: int) -> int:
    """Where the device takes part, or 0 if it does so nowhere."""
    member = state.members[device]
    if not member.visits:
        return 0
    seat = member.first_seat
    for _ in range(below(state.ledger, min(member.visits, 12))):
        seat = state.seats[seat].next
    return state.rounds[seat // state.ledger.width].place


@routine
def any_candidate(model: Model, state: State, place: int) -> int:
    """A device that may suit the round: one of a round near it in time, or one near its members in space."""
    ledger, round_ = state.ledger, round_at(state, place)
    if uniform(ledger) < 0.5 or not round_.size:
        round_ = round_at(state, place_around(ledger, place, np.int64(1), len(state.order) - 2))
        if not round_.size:
            return below(ledger, len(model.devices))
        if uniform(ledger) < 0.8:
            return any_member(state, round_)
    return any_neighbour(model, ledger, any_member(state, round_))
