"""One rerun of a paper: which figures, from which runs, and what comes of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fedflight._core.errors import FedflightError, InputError, did_you_mean
from fedflight._core.training_settings import TrainingSettings
from fedflight._missions.learning import require_torch
from fedflight._report.paper_page import FigureData, Row
from fedflight._studies.reproduce.claims import Paper
from fedflight._studies.reproduce.energy import PAPER as ENERGY
from fedflight._studies.reproduce.figures import AnyFigure, Grid
from fedflight._studies.reproduce.latency import PAPER as LATENCY
from fedflight._studies.reproduce.latency_training import MODALITIES
from fedflight._studies.reproduce.runs import Evaluator, PlanRun, TrainingRun, require_trainable
from fedflight._studies.units import Outcome, Shared, Unit
from fedflight._training.data.sources import DataSource, load_dataset

PAPERS = {paper.name: paper for paper in (ENERGY, LATENCY)}

Stored = Callable[[Unit], Outcome | None]

_PAPERS_DATA = "uci-har"


class Study:
    """Building one checks every input, and the training data too, before any long run."""

    def __init__(self, paper: str, figures: Iterable[str | int], *, quick: bool, data: DataSource | None) -> None:
        if (name := str(paper).strip().lower()) not in PAPERS:
            raise InputError(f'"{paper}" is not a paper. {did_you_mean(name, PAPERS)}')
        self.paper = PAPERS[name]
        self.figures = _chosen(self.paper, figures)
        trains = any(figure.run_type is TrainingRun for figure in self.figures)
        self.evaluator = Evaluator(self.paper.scenario(quick=quick), quick, _dataset(data) if trains else None)
        self._grids = {figure.name: figure.units(self.evaluator) for figure in self.figures}
        needed = (unit for grid in self._grids.values() for series in grid.values() for unit in series.values())
        self.units = list({unit.key: unit for unit in needed}.values())
        for unit in self.units:
            if "dataset" in unit.shared:
                _require_enough_data(unit)

    def figure_data(self, stored: Stored) -> Iterator[FigureData]:
        evaluator, mark = self.evaluator, " (quick run)" if self.evaluator.quick else ""
        for figure in self.figures:
            runs = self._runs(figure, stored)
            yield FigureData(
                name=figure.name,
                title=f"{figure.label}: {figure.title}{mark}",
                panels=figure.panels(runs, evaluator),
                footnote=figure.footnote(evaluator),
                caption=figure.caption,
                rows=[row | self._effort for row in figure.rows(runs, evaluator)],
                shortfalls=list(dict.fromkeys(_shortfalls(runs))) if figure.run_type is PlanRun else [],
            )

    def claims(self, stored: Stored) -> Iterator[Row]:
        """Those that these figures decide, and those that need no figure."""
        figures = {figure.name: figure for figure in self.figures}
        runs = {figure.name: self._runs(figure, stored) for figure in self.figures}
        for claim in self.paper.claims:
            figure = figures.get(claim.figure or "")
            if claim.figure and not figure:
                continue
            finding = claim.judge(runs[figure.name] if figure else {})
            yield {
                "source": claim.source or (figure.label if figure else None),
                "claim": claim.statement,
                "measured": finding.measured,
                "verdict": finding.verdict,
                "depends_on": "; ".join(claim.depends_on),
                "figure": claim.figure or "",
                "data": self.evaluator.data_name if figure and figure.run_type is TrainingRun else "",
                **self._effort,
            }

    def assumptions(self) -> list[Row]:
        return [{"name": each.name, "value": each.as_in(self.evaluator.scenario)} for each in self.paper.assumptions]

    def _runs(self, figure: AnyFigure, stored: Stored) -> Grid[Any]:
        """The figure's finished runs, of its own `run_type`."""
        return {
            name: {point: _read(figure, name, stored(unit)) for point, unit in series.items()}
            for name, series in self._grids[figure.name].items()
        }

    @property
    def _effort(self) -> Row:
        return {"effort": self.evaluator.choose(full="full", quick="quick")}


def _chosen(paper: Paper, names: Iterable[str | int]) -> Sequence[AnyFigure]:
    """All, if none is named. "6" stands for 6a, 6b and 6c."""
    by_number = {figure.name.removeprefix("fig"): figure for figure in paper.figures}
    wanted = set()
    for name in names:
        number = str(name).lower().replace("fig", "").strip(". ")
        if not (found := {known for known in by_number if number in (known, known.rstrip("abcd"))}):
            raise InputError(f'The {paper.name} paper has no figure "{name}". Use one of: {", ".join(by_number)}.')
        wanted |= found
    return [figure for number, figure in by_number.items() if number in wanted or not wanted]


def _dataset(data: DataSource | None) -> Shared:
    others = "For the figures that do not train, name them, like --figure 5."
    try:
        require_torch("Drawing Figs. 3 and 4")
    except InputError as error:
        raise InputError(f"{error}\n{others}") from None
    try:
        return Shared(load_dataset(TrainingSettings(), MODALITIES, _PAPERS_DATA if data is None else data))
    except InputError as error:
        fault = str(error).replace("training.data", "--data")
        raise InputError(f"{fault}\n--data watch is bundled, and needs no network. {others}") from None


def _require_enough_data(unit: Unit) -> None:
    try:
        require_trainable(unit.inputs["scenario"], unit.shared["dataset"].value, unit.inputs["seed"])
    except InputError as error:
        cause = str(error).partition(". ")[0]
        raise InputError(f"This data is too little for the training figures. {cause}. Name more with --data.") from None


def _read(figure: AnyFigure, series: str, outcome: Outcome | None) -> PlanRun | TrainingRun:
    if outcome is None or not outcome.ok:
        cause = outcome.error if outcome else "its result is not stored"
        raise FedflightError(
            f'{figure.name} cannot be drawn, as a run of "{series}" failed: {cause}\n'
            "The other runs are stored. Run this again to retry it, or name other figures with --figure."
        )
    return figure.run_type(**outcome.value)


def _shortfalls(runs: Grid[PlanRun]) -> Iterator[str]:
    """Why each series lacks a feasible plan, at the first point where it does."""
    for name, series in runs.items():
        for status in dict.fromkeys(run.status for run in series.values() if not run.feasible):
            points = [point for point, run in series.items() if run.status == status]
            sentence = "No plan exists" if status == "infeasible" else f"{name}: {status}"
            if len(series) > 1:
                sentence += f" at {', '.join(f'{point:.4g}' for point in points)} on the x axis"
            first = series[points[0]]
            sentence += f". For one: {first.cause}."
            if first.stop_reason == "solver failed":
                sentence += " Its solver failed, so the method may not be at fault."
            yield sentence
