"""A plan told without its kind: who trains when, and where each UAV is. Training, export and Flower read this."""

from dataclasses import dataclass

from fedflight._core.arrays import Array, IntArray
from fedflight._core.places import Origin


@dataclass(frozen=True, eq=False)
class Client:
    """A ground device or a UAV that trains. `position_m` is the device's place, or the UAV's home."""

    id: str
    position_m: Array
    modality: str | None = None


@dataclass(frozen=True, eq=False)
class Round:
    """One round of learning. Arrays follow `participants`, which indexes the timeline's clients.

    A plan states data either in bits or in samples, so exactly one of `data_bits` and `samples` is set.
    `weights` sum to one. `upload_bits` is what each participant may send, and `download_bits` what it may get
    before it trains. `end_s` and `energy_j` are totals from the mission's start to the end of this round.
    """

    participants: IntArray
    weights: Array
    local_steps: int
    upload_bits: float
    download_bits: float
    end_s: float
    energy_j: float
    data_bits: Array | None = None
    samples: Array | None = None
    lap: int = 0


@dataclass(frozen=True, eq=False)
class Track:
    """One UAV's flight at altitude: it is at `positions_m[i]` at `times_s[i]`, and flies straight in between.

    Two equal positions in a row are a hold. `energy_j` is all that the battery pays, take-off and landing
    included if the scenario counts them; `usable_energy_j` is the battery less its reserve, or infinite.
    """

    id: str
    altitude_m: float
    times_s: Array
    positions_m: Array
    energy_j: float
    usable_energy_j: float
    hover_power_w: float


@dataclass(frozen=True, eq=False)
class Outline:
    """A named polygon, as (n, 2) corners that do not repeat the first."""

    id: str
    corners_m: Array


@dataclass(frozen=True, eq=False)
class Timeline:
    """`tracks` is empty when the plan has no flyable path, as on the link clock.

    `base_steps` is how many steps a base station trains in each round, and zero when the server flies.
    """

    clients: tuple[Client, ...]
    rounds: tuple[Round, ...]
    duration_s: float
    energy_j: float
    base_steps: int = 0
    tracks: tuple[Track, ...] = ()
    origin: Origin | None = None
    no_fly: tuple[Outline, ...] = ()
    fence: Outline | None = None

    @property
    def has_base(self) -> bool:
        return self.base_steps > 0
