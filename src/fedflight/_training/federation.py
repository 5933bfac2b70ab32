"""A server and all its clients in one process, following a timeline."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fedflight._core.arrays import IntArray
from fedflight._core.errors import FedflightError
from fedflight._core.timeline import Timeline
from fedflight._core.training_settings import TrainingSettings
from fedflight._training.data.dataset import Dataset, Samples
from fedflight._training.descent import Recipe
from fedflight._training.holdings import share_out
from fedflight._training.network import UserModel
from fedflight._training.rules._rule import Job, Reply, Rule, rule_for
from fedflight._training.task import Task, visits_along
from fedflight._training.tensors import Tensors, all_finite

# Pairs of a round and a client whose upload never arrives.
Losses = Collection[tuple[int, int]]

# Logits that lie this far apart on most samples come only from weights that have run away.
_RUNAWAY_LOGITS = 1e4


class Diverged(FedflightError):
    """Training blew up. The message gives the remedy."""


@dataclass(frozen=True, eq=False)
class Score:
    """The mean cross-entropy and the accuracy on some samples, and the class predicted for each."""

    loss: float
    accuracy: float
    predictions: IntArray


class Federation:
    """Building one checks everything, so bad input is refused before training starts."""

    def __init__(
        self,
        timeline: Timeline,
        settings: TrainingSettings,
        dataset: Dataset,
        *,
        seed: int = 0,
        model: UserModel | None = None,
        device: str = "cpu",
        lost: Losses = (),
        together: bool = True,
    ) -> None:
        self.timeline, self.dataset, self.lost = timeline, dataset, frozenset(lost)
        self.model, self.device = model, device
        self.task = Task.along(timeline, settings, dataset, seed)
        self.rule = rule_for(self.task, model, device, together)
        self.visits = visits_along(timeline, self.task)
        self.probe, self.holdings = share_out(self.task, dataset.train, [client.id for client in timeline.clients])
        self.briefings = {view: self.rule.briefing(view, self.probe) for view in self.task.views}

    def start(self) -> Tensors:
        return self.rule.start(self.probe)

    def jobs(self, state: Tensors, round_index: int) -> list[Job]:
        """What each participant whose upload will arrive is given."""
        visits = [visit for visit in self.visits[round_index] if (round_index, visit.client) not in self.lost]
        messages = {view: self.rule.message(state, round_index, view) for view in {visit.view for visit in visits}}
        return [
            Job(visit, messages[visit.view], self.holdings[visit.client], self.briefings[visit.view])
            for visit in visits
        ]

    def play(self, state: Tensors, round_index: int) -> Tensors:
        """The state after one more round. It stays as it was if no upload arrives."""
        if not (jobs := self.jobs(state, round_index)):
            return state
        uploads = self.rule.update(jobs)
        if not all(map(all_finite, uploads)):
            raise _diverged(self.rule, f"in round {round_index}")
        replies = [Reply(job.visit, upload) for job, upload in zip(jobs, uploads, strict=True)]
        return self.rule.aggregate(state, replies, self.probe)

    def finish(self) -> Tensors:
        """The state after every round, with nothing scored or written on the way."""
        with steady_threads(self.rule):
            state = self.start()
            for index in range(self.task.rounds):
                state = self.play(state, index)
        return state

    def final_score(self) -> Score:
        with steady_threads(self.rule):
            return score(self.rule, self.finish(), self.dataset.test)


def score(rule: Rule, state: Tensors, samples: Samples, when: str = "by the end") -> Score:
    """Raises `Diverged`, whatever the labels are, if the model has blown up."""
    logits = rule.scores(state, samples)
    if not logits.isfinite().all() or (logits.amax(dim=1) - logits.amin(dim=1)).median() > _RUNAWAY_LOGITS:
        raise _diverged(rule, when)
    predictions = logits.argmax(dim=1).numpy()
    loss = cross_entropy(logits.double(), torch.from_numpy(samples.classes))
    return Score(float(loss), float(np.mean(predictions == samples.classes)), predictions)


@contextmanager
def steady_threads(rule: Rule) -> Iterator[None]:
    """Built-in models run on one thread. They are too small to gain from more, and their sums then keep one order."""
    threads = torch.get_num_threads()
    if all(network.kind != "own" for network in rule.networks.values()):
        torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _diverged(rule: Rule, when: str) -> Diverged:
    rate = Recipe.of(rule.task, 0).learning_rate
    is_own = any(network.kind == "own" for network in rule.networks.values())
    scaling = " Your own model sees the data unscaled, so scale large inputs too." * is_own
    remedy = f"Set training.learning_rate below its {rate:g}, such as {min(rate / 10, 0.01):g}."
    return Diverged(f"The loss diverged {when}. {remedy}{scaling}")
