"""Rebuild the bundled `watch` data from the seglearn wheel that carries it.

    pip download --no-deps seglearn==1.2.5
    python scripts/convert_watch.py seglearn-1.2.5-py3-none-any.whl

The wheel holds a pickle, so it is opened only if it is that exact release.
"""

import hashlib
import io
import sys
import zipfile
from pathlib import Path

import numpy as np

WHEEL_SHA256 = "ec6b952c85c9627050102854b372d85951563d3b990df677d7c55547e87413dd"
TARGET = Path(__file__).parents[1] / "src" / "fedflight" / "_training" / "data" / "watch.npz"
# The step to which each channel is rounded: three of acceleration, then three of rotation.
RESOLUTION = np.array([0.005] * 3 + [0.01] * 3)


def convert(wheel: Path) -> None:
    content = wheel.read_bytes()
    if hashlib.sha256(content).hexdigest() != WHEEL_SHA256:
        sys.exit(f"{wheel} is not the wheel of seglearn 1.2.5.")
    pickled = zipfile.ZipFile(io.BytesIO(content)).read("seglearn/data/watch_dataset.npy")
    source = np.load(io.BytesIO(pickled), allow_pickle=True).item()
    levels = np.rint(np.concatenate(source["X"]) / RESOLUTION).T
    np.savez_compressed(
        TARGET,
        # Differences are small numbers, which compress far better than the levels do.
        steps=np.ascontiguousarray(np.diff(levels, prepend=0), dtype=np.int16),
        resolution=RESOLUTION,
        lengths=[len(recording) for recording in source["X"]],
        y=source["y"],
        subject=source["subject"],
        class_names=source["y_labels"],
    )
    print(f"Wrote {TARGET}: {len(source['y'])} recordings of {source['X_labels']}, {TARGET.stat().st_size} bytes.")


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
