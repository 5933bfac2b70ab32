"""Simulated annealing over stops, participants, the order of rounds and data.

Who must be visited is never broken. Reach, battery, duration and accuracy may be, at prices that rise while
they are and fall while they are not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedflight._flying_server.methods.fast.chance import uniform
from fedflight._flying_server.methods.fast.draft import Draft
from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.methods.fast.moves import is_admissible, propose
from fedflight._flying_server.methods.fast.scoring import misses, open_accounts, recount_strays, settle_accounts
from fedflight._flying_server.methods.fast.state import State, device_at, keep, round_at, state_of, undo
from fedflight._numerics.compiled import Record, inlined, kernel

_MOVE_WORK = 12
_SLICE_WORK = 10_000_000
_STAGES = 400
_PRICE_RISE, _PRICE_FALL, _PRICE_RANGE = 1.2, 0.92, 1e9


@dataclass(frozen=True, eq=False)
class Scored:
    """A draft with the energy that depends on it, and its `miss` of the limits, which is zero if it is feasible."""

    draft: Draft
    miss: float
    energy_j: float

    @property
    def rank(self) -> tuple[float, float]:
        return self.miss, self.energy_j


@dataclass(frozen=True, eq=False)
class Annealer:
    model: Model
    equal_visits: bool
    rng: np.random.Generator

    def score(self, draft: Draft) -> Scored:
        state = self._state(draft)
        _anneal(self.model, state, draft, np.zeros(0), 0, 0.0)
        return Scored(draft, float(state.ledger["best_miss"]), float(state.ledger["best_energy_j"]))

    def drain_j(self, draft: Draft) -> float:
        """What the search's model says that the draft's legs, waits and broadcasts take from the battery."""
        state = self._state(draft)
        _anneal(self.model, state, draft, np.zeros(0), 0, 0.0)
        return float(state.ledger["drain_j"])

    def anneal(self, draft: Draft, hot_j: float, cold_j: float, work: int, must_stop: Callable[[], bool]) -> Scored:
        """The best draft seen while cooling, which may be worse than the one given."""
        state, best, rules = self._state(draft), draft.copy(), self.model.rules
        ledger = state.ledger
        ledger["stray_price"] = 10 * rules["flight_w"] / rules["cruise_mps"]
        ledger["time_price"], ledger["drain_price"] = rules["flight_w"], 1.0
        ledger["mixing_price"] = 100 * hot_j * rules["mixing_horizon"]
        temperatures_j = np.geomspace(hot_j, cold_j, _STAGES)
        for part in np.array_split(temperatures_j, min(1 + work // _SLICE_WORK, _STAGES)):
            _anneal(self.model, state, best, part, work // _STAGES, cold_j)
            if must_stop():
                break
        return Scored(best, float(ledger["best_miss"]), float(ledger["best_energy_j"]))

    def _state(self, draft: Draft) -> State:
        waypoints_m, seed = self.model.waypoints_m(draft.stops_m), int(self.rng.integers(2**62))
        state = state_of(self.model, draft, waypoints_m, equal_visits=self.equal_visits, seed=seed)
        state.ledger["best_miss"] = math.inf
        return state


@inlined
def _reprice(price: float, miss: float, least: float) -> float:
    return min(max(price * (_PRICE_RISE if miss > 0 else _PRICE_FALL), least), least * _PRICE_RANGE)


@inlined
def _reprice_all(rules: Record, ledger: Record, least_mixing_price: float) -> None:
    stray, drain, time, mixing = misses(rules, ledger)
    ledger.stray_price = _reprice(ledger.stray_price, stray, 2 * rules.flight_w / rules.cruise_mps)
    ledger.drain_price = _reprice(ledger.drain_price, drain, 0.1)
    ledger.time_price = _reprice(ledger.time_price, time, 0.1 * rules.flight_w)
    rise = _PRICE_RISE if mixing > 0 else _PRICE_FALL
    ledger.mixing_price = min(max(ledger.mixing_price * rise, least_mixing_price), 1e12)


@inlined
def _record(state: State, best: Draft) -> None:
    for index in range(len(best.sizes)):
        round_ = round_at(state, index + 1)
        best.stops_m[index, 0], best.stops_m[index, 1], best.sizes[index] = round_.x, round_.y, round_.size
        for seat in range(round_.size):
            best.members[index, seat] = device_at(state, round_, seat)
    for device in range(len(state.members)):
        best.level_bits[device] = state.members[device].level_bits


@kernel
def _anneal(
    model: Model, state: State, best: Draft, temperatures_j: Record, stage_work: int, least_mixing_price: float
) -> None:
    """Spend `stage_work` at each temperature. With none, only score the state."""
    ledger, rules = state.ledger, model.rules
    if ledger.work == 0:
        open_accounts(model, state)
        keep(state)
    if len(temperatures_j) == 0:
        stray, drain, time, mixing = misses(rules, ledger)
        ledger.best_miss, ledger.best_energy_j = stray + drain + time + mixing, ledger.energy_j
    may_record_at = 0
    for temperature_j in temperatures_j:
        stage_end = ledger.work + stage_work
        while ledger.work < stage_end:
            ledger.work += _MOVE_WORK
            propose(model, state)
            allowed_rise_j = -temperature_j * math.log(uniform(ledger))
            if is_admissible(model, state) and settle_accounts(model, state, allowed_rise_j):
                keep(state)
            else:
                undo(state)
            stray, drain, time, mixing = misses(rules, ledger)
            miss = stray + drain + time + mixing
            is_better = miss < ledger.best_miss or (miss == 0 and ledger.energy_j < ledger.best_energy_j)
            if is_better and (ledger.work >= may_record_at or miss == 0 < ledger.best_miss):
                _record(state, best)
                ledger.best_miss, ledger.best_energy_j = miss, ledger.energy_j
                may_record_at = ledger.work + 4 * (len(state.rounds) + len(state.members))
        recount_strays(state)
        _reprice_all(rules, ledger, least_mixing_price)
