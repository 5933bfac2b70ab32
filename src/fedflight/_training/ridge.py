"""Ridge regression on one-hot labels, from sums that add up over devices.

A device sends its class counts, its mean, and H'H and H'Y about that mean, which lose no digits to a large offset.
H'H is symmetric, so only its upper triangle goes. Adding two such summaries gives exactly that of the joined data.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fedflight._training.tensors import Tensors

_LEAST_RESIDUAL = 1e-2


def blank_sums(size: int, classes: int, dtype: torch.dtype) -> Tensors:
    shapes = {"counts": (classes,), "mean": (size,), "scatter": (size * (size + 1) // 2,), "cross": (size, classes)}
    return {name: torch.zeros(shape, dtype=dtype) for name, shape in shapes.items()}


def sums_of(features: Tensor, classes: Tensor, class_count: int) -> Tensors:
    features, targets = features.double(), one_hot(classes, class_count).double()
    mean = features.mean(dim=0)
    centred = features - mean
    scatter = _upper(centred.T @ centred)
    return {"counts": targets.sum(dim=0), "mean": mean, "scatter": scatter, "cross": centred.T @ targets}


def merged(total: Mapping[str, Tensor], part: Mapping[str, Tensor]) -> Tensors:
    """The pairwise update of Chan, Golub and LeVeque, in the precision of `total`."""
    part = {name: tensor.to(total[name].dtype) for name, tensor in part.items()}
    old, new = total["counts"].sum(), part["counts"].sum()
    if not new:
        return dict(total)
    shift, share = part["mean"] - total["mean"], new / (old + new)
    moved = torch.outer(shift, (1 - share) * part["counts"] - share * total["counts"])
    return {
        "counts": total["counts"] + part["counts"],
        "mean": total["mean"] + share * shift,
        "scatter": total["scatter"] + part["scatter"] + old * share * _upper(torch.outer(shift, shift)),
        "cross": total["cross"] + part["cross"] + moved,
    }


def solve(sums: Mapping[str, Tensor], penalty: float) -> Tensors:
    """The head that minimises the mean squared error plus `penalty` |W|^2, for standardised features and a free bias.

    `noise` is the variance of what it leaves unexplained.
    """
    count, size = sums["counts"].sum().clamp(min=1), len(sums["mean"])
    rows, columns = torch.triu_indices(size, size)
    covariance = sums["mean"].new_zeros(size, size)
    covariance[rows, columns] = covariance[columns, rows] = sums["scatter"] / count
    # A feature that varies only by rounding is a constant.
    varies = covariance.diagonal() > (1e-6 * sums["mean"]).square()
    scale = torch.where(varies, covariance.diagonal().rsqrt(), 0)[:, None]
    cross, shares = sums["cross"] / count, sums["counts"] / count
    weight = scale * torch.linalg.solve(scale * covariance * scale.T + penalty * torch.eye(size), scale * cross)
    noise = (shares * (1 - shares) - (weight * cross).sum(dim=0)).mean().clamp(min=_LEAST_RESIDUAL)
    return {"weight": weight.T.contiguous(), "bias": shares - sums["mean"] @ weight, "noise": noise}


def logits(head: Mapping[str, Tensor], features: Tensor) -> Tensor:
    """If the fit is a one-hot label plus Gaussian noise, the fit over that noise's variance is a log-likelihood."""
    return ((features.double() @ head["weight"].T + head["bias"]) / head["noise"]).float()


def _upper(matrix: Tensor) -> Tensor:
    return matrix[tuple(torch.triu_indices(*matrix.shape))]
