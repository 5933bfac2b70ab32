"""Each judge can give every verdict that it should, from runs made up for the purpose."""

import pytest
from support.paper_runs import NO_PLAN, grid, plan

from fedflight._studies.reproduce import race_judges
from fedflight._studies.reproduce.energy import claims as energy
from fedflight._studies.reproduce.latency import planning_claims, training_claims
from fedflight._studies.reproduce.runs import TrainingRun
from fedflight._studies.reproduce.study import PAPERS


@pytest.mark.parametrize(
    ("own", "rival", "verdict"),
    [
        ([50, 75], [100, 100], "holds"),
        ([75, 71], [100, 100], "holds"),
        ([75, 69], [100, 100], "partly"),
        ([75, 81], [100, 100], "partly"),
        ([75, 101], [100, 100], "fails"),
        ([75, 75], [100, -100], "untested"),
        ([75, NO_PLAN], [100, NO_PLAN], "untested"),
    ],
)
def test_a_saving_of_a_quarter_is_judged_at_the_highest_point(own, rival, verdict):
    assert race_judges.saves("own", "rival", 25)(grid(own=own, rival=rival)).verdict == verdict


def test_a_saving_reports_its_range_over_the_feasible_points():
    finding = race_judges.saves("own", "rival", 25)(grid(own=[1, 50, 75], rival=[-100, 100, 100]))

    assert finding.measured == "25.0% less at the highest value, and 25.0% to 50.0% over all"


@pytest.mark.parametrize(
    ("own", "rival", "verdict"),
    [
        ([1, 100.5], [2, 100], "holds"),
        ([NO_PLAN, 2], [NO_PLAN, -1], "holds"),
        ([1, 102], [2, 100], "partly"),
        ([-1, 3], [2, 2], "fails"),
        ([NO_PLAN], [NO_PLAN], "untested"),
    ],
)
def test_only_a_feasible_baseline_takes_the_lead_away(own, rival, verdict):
    runs = grid(own=own, rival=rival, fast=[0.1] * len(own))

    assert race_judges.is_least("own")(runs).verdict == verdict


def test_a_lead_is_judged_above_the_floor_and_names_what_stands_in_its_way():
    runs = grid(own=[plan(1002, floor=1000)], rival=[plan(1001, floor=1000)], cheat=[plan(1, feasible=False, floor=1)])

    finding = race_judges.is_least("own")(runs)

    assert finding.verdict == "fails"
    assert "beaten by rival at 1; cheat is lower but infeasible at 1" in finding.measured


def test_a_lead_can_be_claimed_from_some_point_up():
    assert race_judges.is_least("own", 2)(grid(own=[3, 1], rival=[2, 2])).verdict == "holds"


@pytest.mark.parametrize(
    ("second", "verdict"), [([2, 2], "holds"), ([2, 0.5], "partly"), ([-2, 0.5], "fails"), ([-2, -2], "untested")]
)
def test_a_ranking(second, verdict):
    assert race_judges.ranks(["a", "b"])(grid(a=[1, 1], b=second)).verdict == verdict


@pytest.mark.parametrize(
    ("values", "falls", "rises"),
    [
        ([3, 2, 2], "holds", "fails"),
        ([2, 2, 3], "fails", "holds"),
        ([3, 4, 2], "fails", "fails"),
        ([2, 2, 1.999], "fails", "fails"),
        ([-1, 3, 2], "holds", "fails"),
        ([-1, -3, 2], "untested", "untested"),
    ],
)
def test_a_trend_must_be_clear_and_steady(values, falls, rises):
    runs = grid(own=values, fast=[1, 1, 1])

    assert [race_judges.all_move(up=up)(runs).verdict for up in (False, True)] == [falls, rises]


def test_the_slowest_rise_is_held_against_each_rival():
    judge = race_judges.rises_slowest("own")

    assert judge(grid(own=[1, 2], a=[5, 7], b=[1, 9], fast=[1, 1])).verdict == "holds"
    assert judge(grid(own=[1, 4], a=[5, 7], b=[1, 9], fast=[1, 1])).verdict == "partly"


@pytest.mark.parametrize(
    ("judge", "runs", "verdict"),
    [
        (energy.is_near_eco("rival", 1, 2), grid(eco=[100] * 3, rival=[100.5, 100, 200]), "holds"),
        (energy.is_near_eco("rival", 1, 2), grid(eco=[100] * 2, rival=[100, 102]), "partly"),
        (energy.is_near_eco("rival", 1, 1), grid(eco=[100], rival=[-100]), "fails"),
        (energy.gain_grows, grid(eco=[1, 2, 3], all_devices=[2, 4, -1]), "holds"),
        (energy.gain_grows, grid(eco=[1, 2], all_devices=[3, 3]), "fails"),
        (energy.saves_much, grid(eco=[100], a=[102], b=[-50], fast=[1]), "holds"),
        (energy.saves_much, grid(eco=[100], a=[100.5]), "fails"),
        (energy.saves_much, grid(eco=[100], a=[-1]), "untested"),
    ],
)
def test_energy_comparisons(judge, runs, verdict):
    assert judge(runs).verdict == verdict


@pytest.mark.parametrize(("mixing", "verdict"), [(0.2, "holds"), (0.3, "fails"), (0.4, "fails")])
def test_convergence_goes_by_the_papers_bound(mixing, verdict):
    eco, rival = (plan(1, limits={"learning.bound": (value, 0.5)}) for value in (mixing, 0.3))

    assert energy.converges_better(grid(eco=[eco], rival=[rival])).verdict == verdict


def test_the_straight_path_is_judged_at_the_large_sizes_alone():
    flies, fails = plan(1, limits={"devices.max_power": (0.019, 1.514)}), plan(1, feasible=False)

    assert energy.straight_is_infeasible({"path-straight": {1: flies, 6: fails, 8: fails}}).verdict == "holds"
    finding = energy.straight_is_infeasible({"path-straight": {1: fails, 6: flies, 8: flies}})
    assert finding.verdict == "fails"
    assert "19 mW of the 1514 mW" in finding.measured


def test_both_theorems_fail_on_the_counterexamples_of_the_docs():
    first, second = energy.theorem({}), training_claims.theorem({})

    assert (first.verdict, second.verdict) == ("fails", "fails")
    assert first.measured.endswith("0.493 against a bound of 0.101")
    assert second.measured.endswith("266 against a bound of 0.04")


@pytest.mark.parametrize(
    ("history", "verdict"), [([9, 5], "holds"), ([9, 8, 7, 6, 6, 5.04, 5], "holds"), ([9, 8, 7, 6, 6, 5.1, 5], "fails")]
)
def test_settling_by_the_fifth_iteration(history, verdict):
    assert planning_claims.settles_early(grid(t_opt=[plan(5, history=history)])).verdict == verdict


@pytest.mark.parametrize(("own", "fast", "verdict"), [(10.05, 10, "holds"), (12, 11, "fails"), (12, 12, "untested")])
def test_optimality_needs_the_bound_or_a_better_plan(own, fast, verdict):
    runs = {"t-opt": {0: plan(own, lower_bound=9)}, "fast": {0: plan(fast, lower_bound=10)}}

    assert planning_claims.is_optimal(runs).verdict == verdict


@pytest.mark.parametrize(("stray_m", "verdict"), [(10, "holds"), (90, "fails")])
def test_straightening_is_measured_from_the_line_to_the_base(stray_m, verdict):
    first, last = ([[0, 1000], [x, 500], [0, 0]] for x in (100, -stray_m))

    finding = planning_claims.straightens(grid(t_opt=[plan(1, paths_m=[first, last, last])]))

    assert finding.verdict == verdict
    assert f"strays 100, {stray_m} m" in finding.measured


def trained(*curves):
    return {seed: TrainingRun(curve, curve) for seed, curve in enumerate(curves)}


@pytest.mark.parametrize(
    ("measure", "stated", "rival", "verdict"),
    [("accuracy", 100, 0.4, "holds"), ("accuracy", 100, 0.7, "partly"), ("accuracy", 100, 0.9, "fails"),
     ("loss", 50, 1.6, "holds"), ("loss", 50, 0.4, "fails"), ("loss", 50, 0.0, "untested")],
)  # fmt: skip
def test_a_margin_is_relative_and_taken_at_the_last_round_over_seeds(measure, stated, rival, verdict):
    runs = {"multimodal": trained([0.1, 0.7], [0.1, 0.9]), "rival": trained([0.1, rival])}

    assert training_claims.betters("rival", measure, stated)(runs).verdict == verdict


def test_the_least_loss():
    losses = {"multimodal": 0.5, "gyroscope": 0.9, "accelerometer": 0.6, "accelerometer, FedProx": 0.4}

    assert training_claims.has_least_loss({k: trained([v]) for k, v in losses.items()}).verdict == "partly"


@pytest.mark.parametrize(
    ("seeds", "verdicts"),
    [
        ([[0.5, 0.9], [0.5, 0.91]], ["holds", "fails", "holds"]),
        ([[0.7, 0.8], [0.7, 0.8]], ["fails", "holds", "holds"]),
        ([[0.5, 0.7], [0.5, 0.7]], ["fails"] * 3),
        ([[0.5, 0.75], [0.5, 0.95]], ["untested"] * 3),
    ],
)
def test_more_uavs_must_do_more_than_another_seed(seeds, verdicts):
    runs = {"20 UAVs": trained([0.5, 0.8], [0.5, 0.8]), "24 UAVs": trained(*seeds)}
    claims = ("rise", True), ("level", True), ("rise", False)
    judges = [training_claims.with_more_uavs(20, 24, stated, last_round=last) for stated, last in claims]

    assert [judge(runs).verdict for judge in judges] == verdicts
    assert judges[0]({name: {0: series[0]} for name, series in runs.items()}).verdict == "untested"


@pytest.mark.parametrize("paper", PAPERS.values(), ids=PAPERS)
def test_claims_name_real_figures_and_every_assumption(paper):
    assert {claim.figure for claim in paper.claims} <= {None, *(figure.name for figure in paper.figures)}
    assert {name for claim in paper.claims for name in claim.depends_on} == {each.name for each in paper.assumptions}
