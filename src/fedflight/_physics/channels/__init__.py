"""How the mean gain falls with distance. Each module here defines one `CHANNEL`, which users choose by its name."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import PlainSerializer, PlainValidator

from fedflight._core.arrays import Array
from fedflight._core.errors import did_you_mean
from fedflight._core.plugins import choices, load_choice
from fedflight._core.schema import Table


class Channel(Table):
    """A channel's parameters. Solvers and bounds rely on one property: the loss never falls as distance grows."""

    # Whether the loss is the squared distance over the reference gain, which the papers' algorithms assume.
    is_free_space: ClassVar[bool] = False

    model: str

    def loss(self, ground_m: Array, altitude_m: Array | float, reference_gain: float) -> Array:
        """Mean transmitted over received power, linear. `reference_gain` is the free-space gain at 1 m."""
        raise NotImplementedError

    def least_loss(self, ground_m: Array, nearest_m: Array | float, highest_m: float, reference_gain: float) -> Array:
        """At most the loss to a UAV that is `nearest_m` or more above or below, and at most `highest_m` above."""
        return self.loss(ground_m, nearest_m, reference_gain)


def _choose(value: Any) -> Channel:
    if isinstance(value, Channel):
        return value
    table = dict(value) if isinstance(value, Mapping) else {"model": value}
    table["model"] = str(table.get("model", "")).strip().lower()
    if table["model"] not in (known := choices(__name__)):
        raise ValueError(f"names no known channel model. {did_you_mean(table['model'], known)}")
    channel: type[Channel] = load_choice(__name__, table["model"], "channel model").CHANNEL
    return channel.model_validate(table)


ChannelChoice = Annotated[Channel, PlainValidator(_choose), PlainSerializer(Channel.to_document)]
