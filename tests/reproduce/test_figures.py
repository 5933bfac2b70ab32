"""Which runs the figures ask for, and what they draw from made-up ones."""

import io
import tomllib
from functools import cache

import numpy as np
import pytest
from support import CASES
from support.paper_runs import made_up

from fedflight._files.scenario_file import validate_scenario
from fedflight._report import charts
from fedflight._report.paper_charts import draw
from fedflight._studies.reproduce.runs import run_plan, run_training
from fedflight._studies.reproduce.study import PAPERS, Study

FIGURES = [(paper.name, figure.name) for paper in PAPERS.values() for figure in paper.figures]


@cache
def study_of(paper, quick=False):
    return Study(paper, (), quick=quick, data="watch")


@cache
def data_of(paper):
    study = study_of(paper)
    return {data.name: data for data in study.figure_data(made_up)}


def drawn(paper, name):
    with charts.chart() as figure:
        draw(figure, data_of(paper)[name])
        figure.set_layout_engine("none")  # It takes most of the time, and the command's tests have it.
        figure.savefig(io.StringIO(), format="svg")
    return figure


def test_every_result_figure_of_the_papers_is_there():
    assert list(data_of("energy")) == ["fig3", "fig4", "fig5"]
    numbers = ["3a", "3b", "3c", "3d", "4", "5", "6a", "6b", "6c", "7a", "7b", "8", "9", "10", "11"]
    assert list(data_of("latency")) == [*(f"fig{number}" for number in numbers), "shares"]


@pytest.mark.parametrize(("paper", "name"), FIGURES)
def test_a_figure_draws_what_its_table_holds(paper, name):
    data, figure = data_of(paper)[name], drawn(paper, name)

    legend = {text.get_text() for text in figure.legends[0].get_texts()}
    named = {next(iter(row.values())) for row in data.rows}
    assert named == legend - {"infeasible plan", "base"}
    assert all(row.keys() == data.rows[0].keys() for row in data.rows)
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in figure.axes)
    assert not any("$" in label.get_text() for axes in figure.axes for label in axes.get_yticklabels(which="both"))
    if "data" in data.rows[0]:
        assert 'Data: "watch"' in figure.axes[0].get_title()
    else:
        assert "fast" in legend


def test_an_infeasible_baseline_is_crosses_with_no_solid_line():
    data, axes = data_of("energy")["fig3"], drawn("energy", "fig3").axes[0]
    rows = [row for row in data.rows if row["method"] == "random-devices"]

    (line,) = (line for line in axes.lines if line.get_label() == "random-devices")
    (crosses,) = (line for line in axes.lines if line.get_marker() == "x" and len(line.get_xdata()))
    assert np.isnan(line.get_ydata()).all()
    assert crosses.get_ydata() == pytest.approx([row["energy_j"] / 1e3 for row in rows])
    assert {(row["status"], row["cause"]) for row in rows} == {("infeasible plan", "too much power")}
    assert [sentence.split(" at ")[0] for sentence in data.shortfalls] == ["random-devices: infeasible plan"]


def test_a_point_where_no_plan_exists_is_marked_once():
    marks = drawn("latency", "fig6a").axes[0].texts

    assert [(mark.get_text(), mark.get_position()[0]) for mark in marks] == [("no plan exists", 5)]
    assert data_of("latency")["fig6a"].shortfalls == ["No plan exists at 5 on the x axis. For one: too few targets."]


@pytest.mark.parametrize("paper", PAPERS)
@pytest.mark.parametrize("quick", [False, True])
def test_every_run_has_a_valid_scenario_and_every_claim_a_verdict(paper, quick):
    study = study_of(paper, quick)

    for unit in study.units:
        validate_scenario(unit.inputs["scenario"])
    claims = list(study.claims(made_up))

    assert len(claims) == len(study.paper.claims)
    assert not [claim for claim in claims if "nan" in claim["measured"].split()]
    assert all(row["value"] for row in study.assumptions())
    assert len(study.units) < len(study_of(paper).units) or not quick


@pytest.mark.parametrize("quick", [False, True])
def test_every_latency_sweep_passes_through_the_runs_of_fig5(quick):
    evaluator, figures = (
        study_of("latency", quick).evaluator,
        {figure.name: figure for figure in PAPERS["latency"].figures},
    )
    default = figures["fig5"].units(evaluator)

    for name in ("fig6a", "fig6b", "fig6c", "fig7a", "fig7b", "fig8", "fig9", "fig10", "shares"):
        for method, series in figures[name].units(evaluator).items():
            assert default[method][0].key in {unit.key for unit in series.values()}


@pytest.mark.parametrize(("paper", "case"), [("energy", "flying-server/paper-q4"), ("latency", "fleet/paper-20")])
def test_the_scenarios_are_those_of_the_benchmarks(paper, case):
    assert PAPERS[paper].scenario(quick=False) == tomllib.loads((CASES / f"{case}.toml").read_text())


def test_a_run_reports_a_proof_an_infeasible_plan_and_the_share_that_it_was_given():
    evaluator = study_of("latency", True).evaluator

    def run(changes=None, **options):
        return run_plan(**evaluator.plan("bs-ra", changes, **options).inputs)

    assert run({"uavs.max_sensing_power": "5 dBm"})["status"] == "infeasible"
    broke = run({"uavs.energy_budget": "1.2 J"})
    assert (broke["status"], "energy" in broke["cause"]) == ("infeasible plan", True)
    assert run(share=0.25)["objective"] > 1.2 * run()["objective"]


def test_a_fleet_with_one_sensor_learns_from_that_sensor_alone():
    study = Study("latency", ["3a"], quick=True, data="watch")
    inputs = study.figures[0].units(study.evaluator)["gyroscope: large probe set"][0].plain
    inputs["scenario"]["mission"]["rounds"] = 2
    dataset = study.evaluator.dataset.value

    before = run_training(**inputs, dataset=dataset)
    for part in (dataset.train, dataset.test):
        part.inputs["acc"] = np.zeros_like(part.inputs["acc"])

    assert run_training(**inputs, dataset=dataset) == before
    assert before["accuracy"][-1] > 1.2 / len(dataset.labels)


def test_frozen_encoders_learn_nothing_from_the_uavs_samples():
    study = Study("latency", ["3a"], quick=True, data="watch")
    inputs = study.figures[0].units(study.evaluator)["multimodal, frozen encoders: small probe set"][0].plain
    inputs["scenario"]["mission"]["rounds"] = 2

    def losses(**changes):
        return run_training(**inputs | changes, dataset=study.evaluator.dataset.value)["loss"]

    assert losses() == losses(samples_each=1)
    assert losses() != losses(frozen=False) != losses(frozen=False, samples_each=1)


def test_the_energy_papers_fig3_starts_at_its_stated_size_and_goes_up():
    sizes = [row["model_size_mb"] for row in data_of("energy")["fig3"].rows if row["method"] == "eco"]

    assert sizes == sorted(sizes) and sizes[0] == 8.065


def test_a_number_stands_for_all_its_parts():
    study = Study("Latency", [7, "fig6c", "shares"], quick=True, data=None)

    assert [figure.name for figure in study.figures] == ["fig6c", "fig7a", "fig7b", "shares"]
