"""The other files that a scenario names: site lists, airspace outlines and training data."""

from pathlib import Path

from fedflight._core.schema import Document


def anchor_paths(document: Document, folder: Path) -> None:
    """Make each relative path in `document` absolute, from `folder`, in place."""


def inline_files(document: Document) -> None:
    """Replace each reference to a site or airspace file by what the file holds, in place."""
