"""Which node is which device. Flower's node ids are random, so each node is asked."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from fedflight._training.checkpoint import EventKind
from fedflight.flower._protocol import claimed_device

_POLL_S = 0.5

# Takes the kind of event, the device, the node and the detail.
Note = Callable[[EventKind, str, int | None, str], None]


class Roster:
    """A device belongs to the first node that names it. Another takes over only once that one is silent or gone."""

    def __init__(self, devices: Collection[str], note: Note) -> None:
        self._devices, self._note = frozenset(devices), note
        self._claims: dict[str, list[int]] = {}
        self._asked: set[int] = set()
        self._online: set[int] = set()
        self._silent: set[int] = set()
        self._given_up: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return not self._claims

    def find_nodes(self, grid: Grid, wanted: Sequence[str], timeout_s: float) -> dict[str, int]:
        """The node of each wanted device that has one. A missing device is waited for once, until it is heard again."""
        deadline = time.monotonic() + timeout_s
        while True:
            self._online = set(grid.get_node_ids())
            if not all(map(self._is_answering, wanted)):
                self._call_roll(grid, timeout_s)
            missing = {device for device in wanted if self._node_of(device) is None}
            if missing <= self._given_up or time.monotonic() >= deadline:
                self._given_up |= missing
                return {device: node for device in wanted if (node := self._node_of(device)) is not None}
            time.sleep(_POLL_S)

    def heard(self, device: str, node: int) -> None:
        self._silent.discard(node)
        self._given_up.discard(device)

    def missed(self, device: str, node: int) -> None:
        self._silent.add(node)
        self._given_up.add(device)

    def _node_of(self, device: str) -> int | None:
        online = (node for node in self._claims.get(device, ()) if node in self._online)
        return min(online, key=lambda node: node in self._silent, default=None)

    def _is_answering(self, device: str) -> bool:
        return (node := self._node_of(device)) is not None and node not in self._silent

    def _call_roll(self, grid: Grid, timeout_s: float) -> None:
        """Ask the nodes that have not answered yet."""
        calls = [Message(RecordDict(), n, MessageType.QUERY, ttl=timeout_s) for n in sorted(self._online - self._asked)]
        if not calls:
            return
        replies = dict(by_sender(calls, grid.send_and_receive(calls, timeout=timeout_s)))
        for node, reply in sorted(replies.items()):
            self._asked.add(node)
            if reply.has_error():
                self._note("lost", "", node, reply.error.reason or "")
                continue
            try:
                self._enrol(node, claimed_device(reply))
            except ValueError as reason:
                self._note("refused", "", node, str(reason))

    def _enrol(self, node: int, device: str) -> None:
        if device not in self._devices:
            self._note("refused", device, node, "the plan names no such device")
            return
        if self._is_answering(device):
            self._note(
                "refused", device, node, f"node #{self._node_of(device)} is this device for as long as it answers"
            )
        self._claims.setdefault(device, []).append(node)


def by_sender(sent: Sequence[Message], replies: Iterable[Message]) -> Iterator[tuple[int, Message]]:
    """Each reply with its node. The SuperLink answers for a dead node under its own id, so errors go by message."""
    addressed = {message.metadata.message_id: message.metadata.dst_node_id for message in sent}
    for reply in replies:
        source = reply.metadata.src_node_id
        yield (addressed.get(reply.metadata.reply_to_message_id, source) if reply.has_error() else source), reply
