"""Uploads of a few bits a weight: the change from the model that was sent, rounded at random so that it is unbiased.

Only a model's parameters are quantised. Its buffers go whole: rounding could take a running variance below zero.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from fedflight._training.tensors import Tensors


def quantise(weights: Tensors, sent: Tensors, names: Sequence[str], bits: int, rng: np.random.Generator) -> Tensors:
    """Packed `levels` and a step for each of the tensors in `names`, and the other tensors as they are."""
    half = 2 ** (bits - 1) - 1
    changes = [(weights[name] - sent[name]).flatten().double().numpy() for name in names]
    steps = np.array([np.abs(change).max(initial=0) / half for change in changes], dtype=np.float32)
    with np.errstate(invalid="ignore"):  # A diverged update shows in its steps.
        scaled = np.concatenate([change / (step or 1) for change, step in zip(changes, steps, strict=True)])
        levels = np.floor(scaled + rng.random(len(scaled))).clip(-half, half) + half
        pairs = levels.astype("<u2").view(np.uint8).reshape(-1, 2)
    packed = np.packbits(np.unpackbits(pairs, axis=1, count=bits, bitorder="little"))
    whole = {name: tensor for name, tensor in weights.items() if name not in names}
    return {"quantised.levels": torch.from_numpy(packed), "quantised.steps": torch.from_numpy(steps), **whole}


def restore(reply: Mapping[str, Tensor], sent: Mapping[str, Tensor], names: Sequence[str], bits: int) -> Tensors:
    sizes = {name: sent[name].numel() for name in names}
    digits = np.unpackbits(reply["quantised.levels"].numpy(), count=bits * sum(sizes.values())).reshape(-1, bits)
    unsigned = np.packbits(np.pad(digits, ((0, 0), (0, 16 - bits))), bitorder="little").view("<u2")
    levels = torch.from_numpy(unsigned.astype(np.float32) - (2 ** (bits - 1) - 1)).split(list(sizes.values()))
    return {name: reply[name] for name in sent if name not in sizes} | {
        name: sent[name] + (step * level).view_as(sent[name])
        for name, step, level in zip(sizes, reply["quantised.steps"], levels, strict=True)
    }
