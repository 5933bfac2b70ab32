"""Choose targets for fixed deadlines, so that UAVs take turns on the bad ones and none overspends by much.

A schedule's strain is the sum over UAVs of their overspending, squared. A round is dealt afresh by matching, or
greedily in a large fleet, and annealing swaps targets between two UAVs, in one round or in two.
"""

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.ledger import Ledger, add_costs, fill_round, pick_in_order, swap
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._numerics.matching import cheapest_matching

_KNOTS = 8
_GREEDY_SWEEPS = 3
_TIE_BREAK = 1e-10
_COOLING = np.geomspace(0.3, 0.003, 8)
_MOVES_A_CHOICE = 80
_MAX_MOVES = 2_000_000
# A limit on work: UAVs x their choices, over the matchings of one call.
_MAX_MATCHING_WORK = 5e8
_OVERHEAD_A_MATCHING = 5e5


class Dealer:
    """Makes ledgers for a fleet, and lowers the strain of its schedules."""

    def __init__(self, model: Model, random: np.random.Generator) -> None:
        self._model, self._random = model, random
        nearest, farthest = model.ranked_gain[:, 0], model.ranked_gain[model.everyone, model.choices - 1]
        # Knots are even in the square of the range. Between them a cost is linear in the loss, as the floor is.
        knot_loss = np.linspace(nearest**-0.5, (1 + 1e-9) * farthest**-0.5, _KNOTS, axis=1) ** 2
        loss = 1 / np.maximum(model.gain, farthest[:, None])
        place = np.array([np.interp(own, knots, range(_KNOTS)) for own, knots in zip(loss, knot_loss, strict=True)])
        self._knot_gain, self._knot = np.ascontiguousarray(1 / knot_loss), np.minimum(place, _KNOTS - 1 - 1e-9)

    def deadline_ledger(self, deadline_s: Array, price_w: Array) -> Ledger:
        """Energy to meet the deadlines, over each UAV's `price_w`: overspending is then in seconds of latency."""
        model, gain = self._model, self._knot_gain
        energy_j, prices_w = np.empty((model.rounds, *gain.shape)), np.empty_like(gain)
        prices_w[:, 0] = price_w
        for n in range(model.rounds):
            response.tabulate(model.parts, n, gain, deadline_s[n], prices_w, energy_j[n])
        max_slowness = (deadline_s[:, None] * (1 + 1e-9) - model.after_sensing_s) / model.parts.sensing_work_s
        energy_j /= price_w[:, None]
        return Ledger(energy_j, model.budget_j / price_w, self._knot, model.sensing_slowness, max_slowness)

    def floor_ledger(self, margin: float) -> Ledger:
        """Energy with no deadline, as a share of the budget, of which `margin` is to be left over."""
        model, problem = self._model, self._model.problem
        sample_j = problem.radar.min_snr / problem.radar.min_rate_bps / self._knot_gain
        share = (model.upload_floor_j[:, None] + problem.samples[:, :, None] * sample_j) / model.budget_j[:, None]
        any_in_range = np.full(problem.samples.shape, 1e100)
        return Ledger(share, np.full(model.uavs, 1 - margin), self._knot, model.sensing_slowness, any_in_range)

    def ease(self, ledger: Ledger, schedule: IntArray) -> Array:
        """Lower the strain of a schedule that can meet the ledger's deadlines, in place. Gives the overspending."""
        model, balance = self._model, -ledger.allowance
        add_costs(ledger, schedule, balance)
        matchings = int(_MAX_MATCHING_WORK / (model.uavs * model.choices.sum() + _OVERHEAD_A_MATCHING))
        for _ in range(_GREEDY_SWEEPS * (matchings < model.rounds)):
            self._deal_by_need(ledger, schedule, balance)
        self._rematch(ledger, schedule, balance, self._random.permutation(model.rounds)[:matchings])
        if (balance > 0).any():
            self._anneal(ledger, schedule, balance)
        return np.maximum(balance, 0)

    def _deal_by_need(self, ledger: Ledger, schedule: IntArray, balance: Array) -> None:
        """Let the neediest UAV pick first, where that lowers the strain. For twins no matching does better."""
        model, dealt = self._model, np.empty((1, self._model.uavs), dtype=np.int64)
        for n in range(model.rounds):
            one_round, spare = ledger._replace(cost=ledger.cost[n : n + 1]), -balance
            add_costs(one_round, schedule[n : n + 1], spare)
            others = -spare
            order = np.argsort(-(others + ledger.cost[n, :, _KNOTS // 2]), kind="stable")
            if pick_in_order(ledger, n, order, model.ranked, model.choices, dealt[0]):
                add_costs(one_round, dealt, others)
                if _strain(others) < _strain(balance):
                    schedule[n], balance[:] = dealt[0], others

    def _rematch(self, ledger: Ledger, schedule: IntArray, balance: Array, rounds: IntArray) -> None:
        """Give `rounds`, in turn, the matching of least strain with the others as they stand."""
        model, cost = self._model, np.empty_like(self._knot)
        for n in rounds:
            fill_round(ledger, n, cost)
            balance -= model.of(cost, schedule[n])
            # Among equals, UAVs keep clear of the deadline, which leaves it free to move.
            haste = _TIE_BREAK * np.minimum(ledger.slowness / ledger.max_slowness[n, :, None], 1) ** 2
            matching = cheapest_matching(np.maximum(balance[:, None] + cost, 0) ** 2 + haste)
            assert matching is not None  # The current one meets the deadline.
            schedule[n] = matching
            balance += model.of(cost, schedule[n])

    def _anneal(self, ledger: Ledger, schedule: IntArray, balance: Array) -> None:
        model = self._model
        holder = np.full((model.rounds, len(model.pool)), -1)
        holder[np.arange(model.rounds)[:, None], schedule] = model.everyone
        moves = min(_MOVES_A_CHOICE * model.rounds * int(model.choices.sum()), _MAX_MOVES) // len(_COOLING)
        for temperature in _COOLING * balance[balance > 0].var():
            seed = int(self._random.integers(2**62))
            swap(ledger, model.ranked, model.choices, schedule, holder, balance, moves, temperature, seed)


def _strain(balance: Array) -> float:
    return float((np.maximum(balance, 0) ** 2).sum())
