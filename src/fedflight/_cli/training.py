"""How a training run's result looks in a terminal."""

from typing import Any

from fedflight._training.record import TrainingRecord


def training_summary(record: TrainingRecord) -> dict[str, Any]:
    """Its `time_s` and `energy_j` are the whole mission's."""
    totals = {"time_s": record.mission_time_s, "energy_j": record.mission_energy_j, "rounds": len(record.rounds)}
    rest = record.model_dump(exclude={"format", "rounds", "confusion", "mission_time_s", "mission_energy_j"})
    return totals | record.rounds[-1].model_dump(include={"loss", "accuracy"}) | rest


def describe_training(record: TrainingRecord) -> str:
    last, count = record.rounds[-1], len(record.rounds)
    lines = [
        f"Test accuracy {last.accuracy:.1%} on {record.data}, after {count} round{'s' * (count > 1)} of "
        f"{record.algorithm}. The whole mission takes {record.mission_time_s:,.1f} s and "
        f"{record.mission_energy_j:,.1f} J."
    ]
    if record.controls:
        lines.append(f"Controls: {', '.join(f'{name} {value:.1%}' for name, value in record.controls.items())}.")
    if record.lost_uploads:
        lines.append(f"Lost uploads: {record.lost_uploads} of {record.uploads}.")
    return "\n".join([*lines, record.payload_note] if record.payload_note else lines)
