"""A whole run: every round scored, checkpoints on the way, and the controls at the end."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from fedflight._training.checkpoint import Checkpoint, read_checkpoint, run_digest, write_checkpoint
from fedflight._training.controls import central_accuracy
from fedflight._training.federation import Diverged, Federation, Score, score, steady_threads
from fedflight._training.history import History
from fedflight._training.record import RoundRecord, TrainingRecord

# Called with the rounds that are done, their total, and a note.
OnProgress = Callable[[int, int, str], None]

# After a checkpoint, training goes on for this many times as long as it took to write.
_WORK_PER_WRITE = 10


def run_training(
    federation: Federation,
    *,
    checkpoint: Path | None = None,
    controls: bool = True,
    payload_note: str | None = None,
    on_progress: OnProgress | None = None,
) -> History:
    """It resumes from `checkpoint` if that is this very run's."""
    task, dataset, show = federation.task, federation.dataset, on_progress or (lambda *_: None)
    with steady_threads(federation.rule):
        reached, resumed_rounds = _play_rounds(federation, checkpoint, show)
        final = score(federation.rule, reached.state, dataset.test)
    show(task.rounds, task.rounds, "controls")
    visits = [(visit.round, visit.client) for visits in federation.visits for visit in visits]
    record = TrainingRecord(
        algorithm=task.algorithm,
        model=next(iter(federation.rule.networks.values())).kind,
        data=dataset.name,
        split=task.settings.split if dataset.train.owners is None else "own",
        seed=task.seed,
        class_names=dataset.class_names,
        rounds=tuple(
            RoundRecord(round=index, time_s=entry.end_s, energy_j=entry.energy_j, loss=loss, accuracy=accuracy)
            for index, (entry, (loss, accuracy)) in enumerate(
                zip(federation.timeline.rounds, reached.scores, strict=True)
            )
        ),
        confusion=_confusion(federation, final),
        controls=_controls(federation) if controls else {},
        uploads=len(visits),
        lost_uploads=len(federation.lost.intersection(visits)),
        payload_note=payload_note,
        mission_time_s=federation.timeline.duration_s,
        mission_energy_j=federation.timeline.energy_j,
    )
    predictions = np.array(dataset.labels)[final.predictions]
    return History(record, predictions, resumed_rounds, federation.rule, reached.state, dataset.test_rows)


def _play_rounds(federation: Federation, path: Path | None, show: OnProgress) -> tuple[Checkpoint, int]:
    rounds, run = federation.task.rounds, run_digest(federation) if path else ""
    saved = (path and read_checkpoint(path, run)) or Checkpoint(federation.start(), [])
    state, scores, next_write_s = saved.state, list(saved.scores), 0.0
    for index in range(len(scores), rounds):
        state = federation.play(state, index)
        result = score(federation.rule, state, federation.dataset.test, f"in round {index}")
        scores.append((result.loss, result.accuracy))
        if path and ((now_s := time.monotonic()) >= next_write_s or index == rounds - 1):
            write_checkpoint(path, Checkpoint(state, scores), run)
            next_write_s = now_s + (1 + _WORK_PER_WRITE) * (time.monotonic() - now_s)
        show(index + 1, rounds, f"accuracy {result.accuracy:.1%}")
    return Checkpoint(state, scores), len(saved.scores)


def _confusion(federation: Federation, final: Score) -> tuple[tuple[int, ...], ...]:
    counts = np.zeros((len(federation.dataset.labels),) * 2, dtype=int)
    np.add.at(counts, (federation.dataset.test.classes, final.predictions), 1)
    return tuple(map(tuple, counts.tolist()))


def _controls(federation: Federation) -> dict[str, float]:
    """A control that diverges is left out: the run itself did not."""
    dataset, accuracies = federation.dataset, {}
    for name, samples in {"centralised": dataset.train, "probe set alone": federation.probe}.items():
        if samples:
            with suppress(Diverged):
                accuracies[name] = central_accuracy(
                    federation.task, samples, dataset.test, federation.model, federation.device
                )
    return accuracies
