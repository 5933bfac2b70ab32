"""The record of all that did not go as planned."""

from logging import getLogger
from typing import Literal, NamedTuple

Kind = Literal["absent", "late", "lost", "refused", "round skipped"]

_LONGEST_TEXT = 500


class Event(NamedTuple):
    """`round` counts from zero, like the plan. `node` is Flower's id, as text, since a spreadsheet would round it."""

    round: int
    event: Kind
    device: str
    node: str
    detail: str


def record(events: list[Event], round_index: int, kind: Kind, device: str, node: int | None, detail: str) -> None:
    """Add an event, and log it. A node may have written `device` and `detail`, so both are cut short."""
    event = Event(
        round_index, kind, device[:_LONGEST_TEXT], "" if node is None else f"#{node}", detail[-_LONGEST_TEXT:]
    )
    getLogger("flwr").warning("Round %d, %s: %s %s %r", *event)
    events.append(event)
