"""Remedies: for each setting that an obstacle names, the least change that is seen to give a checked plan.

The obstacle's cheap proof rules out the changes that are too small. From there on, each candidate is planned by `fast`
with the user's seed and a little counted work. That work is how every full run starts, so a full run finds a plan too.
"""

import math
from collections.abc import Callable, Iterator

from fedflight._core.errors import FedflightError, Infeasible, InputError, NoPlanFound, offering
from fedflight._core.remedies import Change, NearMiss, Obstacle, Refuted, Setting
from fedflight._core.scenario import Scenario
from fedflight._core.search import Progress, Search
from fedflight._missions.impossible import impossible_values
from fedflight._missions.kinds import AnyKind, kind_of
from fedflight._missions.loading import load_scenario

# A mission's size is its rounds plus its devices or UAVs. A larger one than this gets one stage of `fast` in a trial.
_SMALL = 150
# Trials that bring a change that works nearer to one that does not, for a small mission and for a large one.
_HALVINGS = (8, 3)
# The sizes of all trials together, past which a mission that has a remedy gets no further ones.
_MOST_WORK = 5_000
_FIRST_STRIDE, _STRIDE_GROWTH = 4, 8


def with_remedies(refusal: Refuted | NearMiss, scenario: Scenario, search: Search) -> FedflightError:
    """The error for the user. The time limit or Ctrl-C ends the trials, and keeps what they have shown."""
    trials = _Trials(refusal.obstacle, scenario, search)
    try:
        search.announce("trying remedies")
        trials.run()
        advice = trials.advice
    except (_OutOfTime, KeyboardInterrupt):
        advice = ". The search for remedies was cut short"
    remedies = list(trials.remedies.values())
    if isinstance(refusal, NearMiss):
        return NoPlanFound(refusal.obstacle.cause + offering(remedies))
    return Infeasible(refusal.cause + advice * (not remedies), remedies)


class _OutOfTime(Exception):
    pass


class _Planned(Exception):
    pass


class _Trials:
    """`remedies` holds the least change so far of each setting. `advice` tells of one that met a second obstacle."""

    def __init__(self, obstacle: Obstacle, scenario: Scenario, search: Search) -> None:
        self._obstacle, self._search = obstacle, search
        self._size = scenario.mission.rounds + len(kind_of(scenario).problem.ids)
        self._work = 0
        self._causes: dict[str, str] = {}
        self.remedies: dict[int, str] = {}
        self.advice = ""

    def run(self) -> None:
        for number, setting in enumerate(self._obstacle.settings):
            if self.remedies and self._work > _MOST_WORK:
                return
            clearing = list(_working_steps(setting, self._clears, 0, halvings=setting.steps))
            if not clearing:
                continue
            for step in _working_steps(setting, self._plans, clearing[-1], _HALVINGS[self._size > _SMALL]):
                self.remedies[number] = setting.at_step(step).words
            least = setting.at_step(clearing[-1]).words
            if least in self._causes and not self.advice:
                self.advice = f". With {least}, no plan exists either: {self._causes[least]}"

    def _clears(self, change: Change) -> bool:
        self._watch_the_clock()
        return not self._obstacle.stands(change.scenario)

    def _plans(self, change: Change) -> bool:
        self._watch_the_clock()
        try:
            # Read as the user's edited file would be, so that a value past any limit is refused here.
            scenario = load_scenario(change.scenario.to_document())
            if impossible_values(scenario):
                return False
            kind = kind_of(scenario)
            kind.refute()
            self._work += self._size
            kind.method("fast")(self._short_search(kind))
        except _Planned:
            return True
        except Infeasible as proof:
            self._causes[change.words] = proof.cause
        except (NoPlanFound, InputError):
            pass
        return False

    def _short_search(self, kind: AnyKind) -> Search:
        """A search that raises `_Planned` at its first checked plan, and NoPlanFound after a few stages."""
        outer, stages = self._search, ["starting"]
        most_stages = 1 if self._size > _SMALL else kind.solvers().trial_stages

        def watch(progress: Progress) -> None:
            if math.isfinite(progress.objective):
                raise _Planned
            if progress.stage != stages[-1]:
                if len(stages) > most_stages:
                    raise NoPlanFound
                stages.append(progress.stage)

        left_s = outer.time_limit_s and outer.time_limit_s - outer.elapsed_s
        return Search(
            lambda decisions: kind.evaluate(decisions).verdict,
            seed=outer.seed,
            gap=1,
            time_limit_s=left_s,
            on_progress=watch,
            clock=lambda: outer.elapsed_s,
        )

    def _watch_the_clock(self) -> None:
        if self._search.out_of_time:
            raise _OutOfTime


def _working_steps(setting: Setting, works: Callable[[Change], bool], first: int, halvings: int) -> Iterator[int]:
    """Ever smaller steps that work: the first by growing strides from `first`, and the rest by bisection."""
    known: dict[str, bool] = {}

    def works_at(step: int) -> bool:
        change = setting.at_step(step)
        if change.words not in known:  # Neighbouring steps may round to one value.
            known[change.words] = works(change)
        return known[change.words]

    failed, step, stride = first - 1, first, _FIRST_STRIDE
    while step > failed and step < setting.steps and not works_at(step):
        failed, step, stride = step, min(first + stride, setting.steps - 1), stride * _STRIDE_GROWTH
    if not failed < step < setting.steps:
        return
    yield step
    for _ in range(halvings):
        middle = (failed + step) // 2
        if middle == failed:
            return
        if works_at(middle):
            yield (step := middle)
        else:
            failed = middle
