"""The [training] table. It lives here so that reading a scenario never imports torch."""

from fedflight._core.schema import Table


class TrainingSettings(Table):
    data: str = "watch"
    model: str | None = None
    split: str = "iid"
    algorithm: str | None = None
    modalities: tuple[str, ...] | None = None
