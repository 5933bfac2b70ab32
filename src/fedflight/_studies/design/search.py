"""Which candidates are tried, and in what order. Work is counted, never timed."""

import math
from collections.abc import Iterable
from dataclasses import replace

from fedflight._core.search import DEFAULT_GAP
from fedflight._studies.design.bench import Bench
from fedflight._studies.design.candidates import Candidate, leaner, stronger
from fedflight._studies.design.space import Space
from fedflight._studies.design.trials import Trial

# A rule climbs on up to this many times the best cost, which draws its trade-off and leaves room for trimming.
_CLIMB_RATIO = 2.0
# A miss or a rival rule is worked on only if it could save this share, since learning enough costs something too.
_WORTHWHILE = 0.02
# In the units of `Bench.work`: each is about a minute of one core for the built-in MLP.
_TUNING_WORK, _TRIMMING_WORK = 60_000, 100_000
# A rule that cannot win gets only enough to sketch its trade-off.
_SKETCHING_WORK = 6_000
_MOST_TRIMS, _MOST_TUNINGS = 24, 5
_FINALISTS = 3


class Designer:
    """Each public method is a stage. `best` is sound at every moment, so the search may be stopped at any."""

    def __init__(self, space: Space, bench: Bench, target: float) -> None:
        self._space, self._bench, self._target = space, bench, target

    @property
    def best(self) -> Trial | None:
        """The cheapest trial whose every run reaches the target."""
        return next(iter(self._reaching()), None)

    @property
    def most_accurate(self) -> Trial | None:
        """Among the trials with the most runs, the one whose worst run is best."""
        return max(self._trained(), key=lambda trial: (len(trial.accuracies), trial.low, -trial.cost), default=None)

    def climb(self, algorithm: str) -> None:
        """Lengthen the rule's mission, always trying the cheapest rung next, until one reaches the target."""
        rungs = next(filter(None, map(self._rung, self._space.openings(algorithm))), [])
        most_work = math.inf if rungs and self._could_win(rungs[0]) else self._bench.work + _SKETCHING_WORK
        while rungs and self._bench.work < most_work:
            trial = min(rungs, key=lambda rung: rung.cost)
            if trial.cost > _CLIMB_RATIO * self._best_cost or self._bench.confirm(trial, self._target):
                return
            rungs.remove(trial)
            longer = self._space.allowed(self._space.longer(_candidate(trial)))
            rungs += [rung for each in longer if each not in self._bench.trials for rung in self._rung(each)]

    def tune(self) -> None:
        """Strengthen each rule's nearest miss among those that are cheaper than the best, most promising first."""
        most_work = self._bench.work + _TUNING_WORK
        misses = [trial for trial in self._trained() if trial.cost < self._best_cost * (1 - _WORTHWHILE)]
        for trial in _first_of_each_rule(sorted(misses, key=lambda trial: -trial.low)):
            if trial.cost < self._best_cost and self._bench.work < most_work:
                self._strengthen(trial, most_work)

    def trim(self) -> None:
        """Slim down each rule's cheapest success, if that rule could win."""
        most_work = self._bench.work + _TRIMMING_WORK
        for trial in _first_of_each_rule(self._reaching()):
            if self._could_win(trial):
                self._slim(trial, most_work)

    def polish(self) -> None:
        """Plan in full the few trials whose bounds leave room to win. A new plan must earn its accuracy anew."""
        if self.best is None:
            return
        bench, most_bound = self._bench, self._best_cost * (1 - DEFAULT_GAP)
        hopeful = [each for each in bench.trials.values() if each.low >= self._target and each.lower_bound < most_bound]
        finalists = sorted(hopeful, key=lambda trial: trial.cost)[:_FINALISTS]
        for quick, full in sorted(zip(finalists, bench.plan_in_full(finalists), strict=True), key=lambda p: p[1].cost):
            if full.cost <= self._best_cost and bench.confirm(full, self._target):
                bench.trials[_candidate(full)] = full
            elif full.lower_bound > quick.lower_bound:
                quick.result |= {name: full.result[name] for name in ("lower_bound", "bound")}

    @property
    def _best_cost(self) -> float:
        return best.cost if (best := self.best) else math.inf

    def _trained(self) -> list[Trial]:
        return [trial for trial in self._bench.trials.values() if trial.accuracies and not trial.cause]

    def _reaching(self) -> list[Trial]:
        trials = [trial for trial in self._bench.trials.values() if trial.reaches(self._target, self._bench.runs)]
        return sorted(trials, key=lambda trial: (trial.cost, -trial.low))

    def _could_win(self, trial: Trial) -> bool:
        """Whether it leads, or its rule's leanest mission would be notably cheaper than the best."""
        if (best := self.best) is None or best is trial:
            return True
        leanest = self._space.leanest(_candidate(trial), _candidate(best))
        return bool(self._cheaper(leanest, best.cost * (1 - _WORTHWHILE)))

    def _rung(self, candidate: Candidate) -> list[Trial]:
        """Its trial, if it has a plan. Equal visits help learning, but some sites allow none."""
        return self._planned([candidate]) or self._planned([replace(candidate, equal_visits=False)])

    def _strengthen(self, leader: Trial, most_work: float) -> None:
        """Move to the neighbour whose worst run is best, for as long as that improves and misses."""
        bench = self._bench
        bench.measure(leader)
        for _ in range(_MOST_TUNINGS):
            start = leader
            for rival in self._cheaper(stronger(_candidate(start)), self._best_cost):
                if leader.low >= self._target or bench.work >= most_work:
                    return
                if bench.confirm(rival, leader.low) and rival.low > leader.low:
                    leader = rival
            if leader is start:
                return

    def _slim(self, trial: Trial, most_work: float) -> None:
        """Move to the cheapest neighbour that still reaches the target, for as long as there is one."""
        for _ in range(_MOST_TRIMS):
            candidate = _candidate(trial)
            for rival in self._cheaper([*leaner(candidate), *self._space.regrouped(candidate)], trial.cost):
                if self._bench.work >= most_work:
                    return
                if self._bench.confirm(rival, self._target):
                    trial = rival
                    break
            else:
                return

    def _cheaper(self, candidates: Iterable[Candidate], cost: float) -> list[Trial]:
        """A saving within the usual gap is none."""
        return [trial for trial in self._planned(candidates) if trial.cost < cost * (1 - DEFAULT_GAP)]

    def _planned(self, candidates: Iterable[Candidate]) -> list[Trial]:
        return [trial for trial in self._bench.price(candidates) if trial.has_plan]


def _first_of_each_rule(trials: Iterable[Trial]) -> list[Trial]:
    firsts: dict[str, Trial] = {}
    for trial in trials:
        firsts.setdefault(_candidate(trial).algorithm, trial)
    return list(firsts.values())


def _candidate(trial: Trial) -> Candidate:
    assert trial.candidate is not None
    return trial.candidate
