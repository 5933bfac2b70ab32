"""What a finished mission leaves: the same files as `fedflight train`."""

from pathlib import Path

import numpy as np

from fedflight._missions.payload import payload_note
from fedflight._outputs.formats import PLAN_FILE, TRAINING_FILES
from fedflight._outputs.guard import writing
from fedflight._outputs.missions import save_plan
from fedflight._training.federation import score, steady_threads
from fedflight._training.history import History, write_history
from fedflight._training.record import RoundRecord, TrainingRecord
from fedflight._training.rules._rule import Rule
from fedflight.flower._checkpoint import Checkpoint
from fedflight.flower._mission import Mission


def write_results(folder: Path, mission: Mission, rule: Rule, final: Checkpoint, force: bool) -> None:
    """Times and energies are the plan's. There are no controls, as the server lacks the nodes' data."""
    task, dataset, solution = mission.task, mission.dataset, mission.solution
    with steady_threads(rule):
        predicted = score(rule, final.state, dataset.test).predictions
    confusion = np.zeros((len(task.labels),) * 2, dtype=int)
    np.add.at(confusion, (dataset.test.classes, predicted), 1)
    uploads = sum(map(len, mission.visits))
    record = TrainingRecord(
        algorithm=task.algorithm,
        model=next(iter(rule.networks.values())).kind,
        data=dataset.name,
        split="own",
        seed=task.seed,
        class_names=dataset.class_names,
        rounds=tuple(
            RoundRecord(round=index, time_s=entry.end_s, energy_j=entry.energy_j, loss=loss, accuracy=accuracy)
            for index, (entry, (loss, accuracy)) in enumerate(zip(mission.timeline.rounds, final.scores, strict=True))
        ),
        confusion=tuple(map(tuple, confusion.tolist())),
        controls={},
        uploads=uploads,
        lost_uploads=uploads - final.uploads_used,
        payload_note=payload_note(mission.timeline, rule),
        mission_time_s=mission.timeline.duration_s,
        mission_energy_j=mission.timeline.energy_j,
    )
    with writing(folder, force) as outputs:
        outputs.claim_all(folder, TRAINING_FILES)
        save_plan(outputs, folder / PLAN_FILE, solution)
    write_history(folder, History(record, np.array(task.labels)[predicted], 0, rule, final.state, dataset.test_rows))
