"""The records that the server and its nodes exchange, and what a node says of itself."""

from typing import TYPE_CHECKING

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict

if TYPE_CHECKING:  # A node answers the roll call without torch.
    from fedflight._training.tensors import Tensors

FORMAT = 1
DEFAULT_TIMEOUT_S = 300.0

ORDERS, DOWNLOAD, BRIEFING = "orders", "download", "briefing"
IDENTITY, UPLOAD = "identity", "upload"


def identified_as(device: str) -> RecordDict:
    return RecordDict({IDENTITY: ConfigRecord({"format": FORMAT, "device": device})})


def claimed_device(reply: Message) -> str:
    """The device that a reply says it is from. Raises ValueError with the reason to refuse it."""
    identity = reply.content.config_records.get(IDENTITY, ConfigRecord())
    if identity.get("format") != FORMAT or not isinstance(device := identity.get("device"), str):
        raise ValueError(f"it does not name its device in format {FORMAT}; install the server's version of fedflight")
    return device


def to_record(tensors: "Tensors") -> ArrayRecord:
    return ArrayRecord({name: Array(tensor.numpy()) for name, tensor in tensors.items()})
