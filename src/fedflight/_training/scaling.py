"""Standardising the built-in models' inputs without pooling anyone's data.

The scaler is a mean and a deviation for each feature or channel. It travels with the model and never changes once
set. A base station sets it from its probe set. A flying server has no data, so it pools the moments that the first
devices it hears upload with their weights. Until then the deviations are all zero, and a device uses its own.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from fedflight._training.tensors import Tensors, weighted_mean

MEAN, DEVIATION = "scaler.mean", "scaler.deviation"
# Gives normal inputs a variance near one again.
_GAIN = 1.6


def blank_scaler(size: int) -> Tensors:
    return {MEAN: torch.zeros(size), DEVIATION: torch.zeros(size)}


def awaits_scaler(model: Mapping[str, Tensor]) -> bool:
    return DEVIATION in model and not model[DEVIATION].any()


def without_scaler(model: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor for name, tensor in model.items() if name not in (MEAN, DEVIATION)}


def scaler_of(inputs: Tensor) -> Tensors:
    deviation, mean = torch.std_mean(inputs.transpose(0, 1).flatten(1).double(), dim=1, correction=0)
    return {MEAN: mean.float(), DEVIATION: deviation.float()}


def pooled_scaler(many: Sequence[Mapping[str, Tensor]], weights: Sequence[float]) -> Tensors:
    mean = weighted_mean([{MEAN: one[MEAN]} for one in many], weights)[MEAN]
    squares = [{DEVIATION: one[DEVIATION].square() + (one[MEAN] - mean).square()} for one in many]
    return {MEAN: mean, DEVIATION: weighted_mean(squares, weights)[DEVIATION].sqrt()}


def scaled(model: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """Standard scores, with far ones drawn in: the first devices may have seen only a few classes."""
    if MEAN not in model:
        return inputs
    mean, deviation = (model[name].reshape(-1, *[1] * (inputs.ndim - 2)) for name in (MEAN, DEVIATION))
    scores = (inputs - mean) / torch.where(deviation > 0, deviation, 1)
    return scores.abs().log1p_().copysign_(scores).mul_(_GAIN)
