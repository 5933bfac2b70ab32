"""Tensors to Flower's records and back, and the tests that an upload must pass."""

import torch
from flwr.app import Array, ArrayRecord

from fedflight._training.tensors import Tensors

# The header of NumPy's format is far smaller than this.
_HEADER_BYTES = 4096


def to_record(tensors: Tensors) -> ArrayRecord:
    return ArrayRecord({name: Array(tensor.numpy()) for name, tensor in tensors.items()})


def from_record(record: ArrayRecord) -> Tensors:
    return {name: torch.from_numpy(array.numpy()) for name, array in record.items()}


def vetted(record: ArrayRecord, blank: Tensors) -> Tensors:
    """The record's tensors, if they are finite and like `blank`. Raises ValueError with the reason to refuse them."""
    if odd := sorted(record.keys() ^ blank.keys()):
        raise ValueError(f"it {'lacks' if odd[0] in blank else 'has the unknown array'} {odd[0]}")
    return {name: _vetted(name, record[name], like) for name, like in blank.items()}


def _vetted(name: str, array: Array, like: torch.Tensor) -> torch.Tensor:
    if len(array.data) > like.nbytes + _HEADER_BYTES:
        raise ValueError(f"{name} has {len(array.data)} bytes, too many for the shape {tuple(like.shape)}")
    try:
        tensor = torch.from_numpy(array.numpy())
    except Exception as error:  # NumPy has many ways to fail on bytes that it did not write.
        raise ValueError(f"{name} cannot be read: {error}") from None
    if (tensor.shape, tensor.dtype) != (like.shape, like.dtype):
        wanted = f"shape {tuple(like.shape)} and type {like.dtype}"
        raise ValueError(f"{name} has shape {tuple(tensor.shape)} and type {tensor.dtype}, not {wanted}")
    if not tensor.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinity")
    return tensor
