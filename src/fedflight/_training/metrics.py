"""How good predictions are, and how good guessing would be. No torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, IntArray
from fedflight._training.data.dataset import Dataset

# The first of each is the headline, which controls report and a design aims at.
OF_CLASSES = ("accuracy", "balanced_accuracy", "f1")
OF_A_QUANTITY = ("r2", "rmse", "mae")
TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "macro F1",
    "r2": "R\N{SUPERSCRIPT TWO}",
    "rmse": "RMSE",
    "mae": "MAE",
}


def metric_names(*, is_regression: bool) -> tuple[str, ...]:
    return OF_A_QUANTITY if is_regression else OF_CLASSES


def metrics_of(truth: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
    """Floats are a quantity, and whole numbers are indices of classes."""
    is_regression = truth.dtype.kind == "f"
    values = _of_a_quantity(truth, predicted) if is_regression else _of_classes(truth, predicted)
    return dict(zip(metric_names(is_regression=is_regression), map(float, values), strict=True))


def baseline_of(dataset: Dataset) -> dict[str, float]:
    """The test metrics of always guessing the training samples' commonest class, or their mean."""
    train, truth = dataset.train, dataset.test.targets
    guess = np.bincount(train.classes).argmax() if train.values is None else train.values.mean()
    return metrics_of(truth, np.full(len(truth), guess))


def shown(name: str, value: float) -> str:
    if name in OF_CLASSES:
        return f"{value:.1%}"
    return f"{round(value, 3) + 0:.3f}" if name == "r2" else f"{value:.4g}"


def in_words(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{TITLES[name]} {shown(name, value)}" for name, value in metrics.items())


def _of_classes(truth: IntArray, predicted: IntArray) -> tuple[Any, ...]:
    """Recall is averaged over the classes that occur, and F1 over those that occur or are predicted."""
    size = max(truth.max(), predicted.max()) + 1
    hits, true, guessed = (np.bincount(each, minlength=size) for each in (truth[truth == predicted], truth, predicted))
    recall = hits[true > 0] / true[true > 0]
    either = true + guessed
    return hits.sum() / len(truth), recall.mean(), np.mean(2 * hits[either > 0] / either[either > 0])


def _of_a_quantity(truth: Array, predicted: Array) -> tuple[Any, ...]:
    """R squared is the share of these samples' variance that is explained, and zero if they have none."""
    errors = predicted - truth
    squared = np.square(errors).mean()
    return 1 - squared / truth.var() if np.ptp(truth) else 0.0, np.sqrt(squared), np.abs(errors).mean()
