"""How a training run's result looks in a terminal."""

from typing import Any

from fedflight._training.record import TrainingRecord


def training_summary(record: TrainingRecord) -> dict[str, Any]:
    last = record.rounds[-1].model_dump(exclude={"round"})
    return last | {"rounds": len(record.rounds)} | record.model_dump(exclude={"format", "rounds", "confusion"})


def describe_training(record: TrainingRecord) -> str:
    last, count = record.rounds[-1], len(record.rounds)
    lines = [
        f"Test accuracy {last.accuracy:.1%} on {record.data}, after {count} round{'s' * (count > 1)} of "
        f"{record.algorithm}: {last.time_s:,.1f} s and {last.energy_j:,.1f} J."
    ]
    if record.controls:
        lines.append(f"Controls: {', '.join(f'{name} {value:.1%}' for name, value in record.controls.items())}.")
    if record.lost_uploads:
        lines.append(f"Lost uploads: {record.lost_uploads} of {record.uploads}.")
    return "\n".join([*lines, record.payload_note] if record.payload_note else lines)
