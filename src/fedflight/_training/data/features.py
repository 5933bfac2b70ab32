"""What the MLP sees of a sample. Each row is worked out from its own sample and nothing else."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

SHORTEST_WINDOW = 16
# Where each band starts, as a share of the highest frequency. Motion lives low, so the bands are narrow there.
_BAND_STARTS = np.array([0, 2, 4, 6, 10, 15, 23, 35]) / 64
_LAG = 4
_CHUNK_VALUES = 500_000


def is_window(shape: tuple[int, ...]) -> bool:
    """Whether a sample of `shape` is a time series, as (channel, time)."""
    return len(shape) == 2 and shape[1] >= SHORTEST_WINDOW


def feature_count(shape: tuple[int, ...]) -> int:
    return features_of(np.zeros((1, *shape), np.float32)).shape[1]


def features_of(inputs: Floats) -> Floats:
    """Statistics and a coarse spectrum of each channel of a window. Any other sample is just flattened."""
    if not is_window(inputs.shape[1:]):
        return inputs.reshape(len(inputs), -1)
    chunks = np.array_split(inputs, min(len(inputs), math.ceil(inputs.size / _CHUNK_VALUES)))
    return np.concatenate([_describe(chunk.astype(np.float64)) for chunk in chunks]).astype(np.float32)


def _describe(windows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Fourteen numbers a channel, for 128 steps. All but the first two are free of the sensor's unit and offset."""
    mean, spread = windows.mean(axis=2), windows.std(axis=2) + 1e-9
    wave = (windows - mean[..., None]) / spread[..., None]
    neighbour = np.roll(wave, 1, axis=1)
    lead = wave[..., _LAG:] * neighbour[..., :-_LAG] - wave[..., :-_LAG] * neighbour[..., _LAG:]
    roughness = np.diff(wave).std(axis=2)
    kurtosis = np.square(np.square(wave)).mean(axis=2)
    return np.hstack(
        [
            mean,
            np.log(spread),
            np.log(roughness + 1e-3),
            np.log(kurtosis + 1e-3),
            (wave * neighbour).mean(axis=2),
            lead.mean(axis=2),
            np.log(_band_shares(wave) + 1e-3).reshape(len(wave), -1),
        ]
    )


def _band_shares(wave: NDArray[np.float64]) -> NDArray[np.float64]:
    power = np.square(np.abs(np.fft.rfft(wave * np.hanning(wave.shape[2]))))[..., 1:]
    bands = np.add.reduceat(power, np.unique((_BAND_STARTS * power.shape[2]).astype(int)), axis=2)
    return bands / (bands.sum(axis=2, keepdims=True) + 1e-12)
