"""Each judge can give every verdict that it should, from runs made up for the purpose."""

import pytest
from support.paper_runs import NO_PLAN, grid, plan

from fedflight._studies.reproduce import claims, energy, latency_planning, latency_training
from fedflight._studies.reproduce.claims import Finding, grade
from fedflight._studies.reproduce.latency_training import CEILING, LARGE, PROBES, SMALL, frozen, series_name
from fedflight._studies.reproduce.runs import TrainingRun
from fedflight._studies.reproduce.study import PAPERS


@pytest.mark.parametrize(
    ("change", "stated", "noise", "verdict"),
    [
        (0.29, 0.25, 0, "holds"),
        (0.13, 0.25, 0, "partly"),
        (0.49, 0.25, 0, "partly"),
        (0.12, 0.25, 0, "sign only"),
        (0.51, 0.25, 0, "sign only"),
        (-0.25, 0.25, 0, "fails"),
        (0.011, None, 0, "holds"),
        (1e-6, None, 0, "sign only"),
        (0, None, 0, "fails"),
        (0.004, None, 0.005, "fails"),
        (0.02, None, 0.03, "untested"),
        (-0.009, 0, 0, "holds"),
        (0.011, 0, 0, "fails"),
        (0, 0, 0.03, "untested"),
    ],
)
def test_one_comparison(change, stated, noise, verdict):
    assert grade(change, stated, noise) == verdict


@pytest.mark.parametrize(
    ("grades", "verdict"),
    [
        (["holds", "holds"], "holds"),
        (["holds", "untested"], "partly"),
        (["holds", "holds", "sign only"], "partly"),
        (["fails", "holds"], "partly"),
        (["holds", "sign only", "sign only"], "sign only"),
        (["holds", "fails", "fails"], "fails"),
        (["untested"], "untested"),
        ([], "untested"),
    ],
)
def test_a_claim_needs_all_its_comparisons_to_hold_and_half_for_any_lower_verdict(grades, verdict):
    assert Finding(grades, "").verdict == verdict


@pytest.mark.parametrize(
    ("own", "rival", "verdict"),
    [
        ([50, 75], [100, 100], "holds"),
        ([75, 71], [100, 100], "holds"),
        ([75, 69], [100, 100], "partly"),
        ([75, 81], [100, 100], "partly"),
        ([75, 99], [100, 100], "sign only"),
        ([75, 101], [100, 100], "fails"),
        ([75, 75], [100, -100], "untested"),
        ([75, NO_PLAN], [100, NO_PLAN], "untested"),
    ],
)
def test_a_saving_of_a_quarter_is_judged_at_the_highest_point(own, rival, verdict):
    assert claims.saves("own", "rival", 25)(grid(own=own, rival=rival)).verdict == verdict


def test_a_saving_reports_its_range_over_the_feasible_points():
    finding = claims.saves("own", "rival", 25)(grid(own=[1, 50, 75], rival=[-100, 100, 100]))

    assert finding.measured == "25.0% less at the highest value, and 25.0% to 50.0% over all"


@pytest.mark.parametrize(
    ("own", "rival", "verdict"),
    [
        ([1, 98], [2, 100], "holds"),
        ([1, 2], [2, -1], "holds"),
        ([99.5, 99.5], [100, 100], "sign only"),
        ([1, 102], [2, 100], "partly"),
        ([-1, 3], [2, 2], "fails"),
        ([NO_PLAN], [NO_PLAN], "untested"),
    ],
)
def test_only_a_feasible_baseline_takes_the_lead_away(own, rival, verdict):
    runs = grid(own=own, rival=rival, fast=[0.1] * len(own))

    assert claims.is_least("own")(runs).verdict == verdict


def test_a_lead_is_judged_on_the_total_and_says_who_breaks_a_limit():
    runs = grid(own=[plan(1001, floor=1000)], rival=[plan(1002, floor=1000)], cheat=[plan(1, feasible=False, floor=1)])

    finding = claims.is_least("own")(runs)

    assert finding.verdict == "sign only"
    assert finding.measured.endswith("by 0.1%; cheat breaks a limit at 1")


@pytest.mark.parametrize(
    ("second", "verdict"), [([2, 2], "holds"), ([2, 0.5], "partly"), ([-2, 0.5], "fails"), ([-2, -2], "untested")]
)
def test_a_ranking(second, verdict):
    assert claims.ranks(["a", "b"])(grid(a=[1, 1], b=second)).verdict == verdict


@pytest.mark.parametrize(
    ("values", "falls", "rises"),
    [
        ([3, 2, 2], "holds", "fails"),
        ([2, 2, 3], "fails", "holds"),
        ([3, 4, 2], "fails", "fails"),
        ([2, 2, 1.999], "sign only", "fails"),
        ([-1, 3, 2], "holds", "fails"),
        ([-1, -3, 2], "untested", "untested"),
    ],
)
def test_a_trend_must_be_clear_and_steady(values, falls, rises):
    runs = grid(own=values, fast=[1, 1, 1])

    assert [claims.all_move(up=up)(runs).verdict for up in (False, True)] == [falls, rises]


def test_the_slowest_rise_is_held_against_each_rival():
    judge = claims.rises_slowest("own")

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
        (energy.saves_much, grid(eco=[100], a=[100.5]), "sign only"),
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
    first, second = energy.theorem({}), latency_training.theorem({})

    assert (first.verdict, second.verdict) == ("fails", "fails")
    assert first.measured.endswith("0.493 against a bound of 0.101")
    assert second.measured.endswith("266 against a bound of 0.04")


@pytest.mark.parametrize(
    ("history", "verdict"), [([9, 5], "holds"), ([9, 8, 7, 6, 6, 5.04, 5], "holds"), ([9, 8, 7, 6, 6, 5.1, 5], "fails")]
)
def test_settling_by_the_fifth_iteration(history, verdict):
    assert latency_planning.settles_early(grid(t_opt=[plan(5, history=history)])).verdict == verdict


@pytest.mark.parametrize(("own", "fast", "verdict"), [(10.05, 10, "holds"), (12, 11, "fails"), (12, 12, "untested")])
def test_optimality_needs_the_bound_or_a_better_plan(own, fast, verdict):
    runs = {"t-opt": {0: plan(own, lower_bound=9)}, "fast": {0: plan(fast, lower_bound=10)}}

    assert latency_planning.is_optimal(runs).verdict == verdict


@pytest.mark.parametrize(("stray_m", "verdict"), [(10, "holds"), (110, "fails")])
def test_straightening_is_measured_from_the_line_to_the_base(stray_m, verdict):
    first, last = ([[0, 1000], [x, 500], [0, 0]] for x in (100, -stray_m))

    finding = latency_planning.straightens(grid(t_opt=[plan(1, paths_m=[first, last, last])]))

    assert finding.verdict == verdict
    assert f"strays 100, {stray_m} m" in finding.measured


def trained(*curves):
    return {seed: TrainingRun(curve, curve) for seed, curve in enumerate(curves)}


def sensors(large, small=None):
    """Each case's last values by seed, with the large and the small probe set. Frozen encoders end at 0.5."""
    runs = {}
    for probe, cases in zip(PROBES, (large, small or large), strict=True):
        for case, values in cases.items():
            runs[series_name(frozen(case), probe)] = trained(*[[0.5]] * len(values))
            runs[series_name(case, probe)] = trained(*([0.1, value] for value in values))
    return runs


@pytest.mark.parametrize(
    ("measure", "stated", "rival", "verdict"),
    [("accuracy", 100, 0.4, "holds"), ("accuracy", 100, 0.5, "partly"), ("accuracy", 100, 0.7, "sign only"),
     ("accuracy", 100, 0.9, "fails"), ("loss", 50, 1.6, "holds"), ("loss", 50, 0.4, "fails"),
     ("loss", 50, 0.0, "untested")],
)  # fmt: skip
def test_a_margin_is_relative_and_taken_at_the_last_round_over_seeds(measure, stated, rival, verdict):
    runs = sensors({"multimodal": [0.79, 0.81], "gyroscope": [rival] * 2})

    assert latency_training.betters("gyroscope", measure, stated)(runs).verdict == verdict


def test_a_margin_must_hold_with_both_probe_sets_and_gives_that_of_frozen_encoders():
    runs = sensors(*({"multimodal": [0.8] * 2, "gyroscope": [rival] * 2} for rival in (0.4, 0.9)))
    runs[series_name(frozen("gyroscope"), LARGE)] = trained([0.25], [0.25])

    finding = latency_training.betters("gyroscope", "accuracy", 100)(runs)

    assert finding.verdict == "partly"
    assert finding.measured.startswith("large probe set: +100.0% (80.0% against 40.0%), and +100.0% with frozen")


@pytest.mark.parametrize(("fedprox", "verdict"), [(0.4, "fails"), (0.7, "holds")])
def test_the_least_loss(fedprox, verdict):
    losses = {"multimodal": 0.5, "gyroscope": 0.9, "accelerometer": 0.6, "accelerometer, FedProx": fedprox}

    assert latency_training.has_least_loss(sensors({k: [v] * 2 for k, v in losses.items()})).verdict == verdict


@pytest.mark.parametrize(
    ("seeds", "ceiling", "verdicts"),
    [
        ([[0.5, 0.9], [0.5, 0.91]], 0.95, ["holds", "fails", "holds"]),
        ([[0.7, 0.8], [0.7, 0.8]], 0.95, ["fails", "holds", "holds"]),
        ([[0.5, 0.7], [0.5, 0.7]], 0.95, ["fails"] * 3),
        ([[0.5, 0.75], [0.5, 0.95]], 0.95, ["untested"] * 3),
        ([[0.5, 0.8], [0.5, 0.8]], 0.805, ["untested"] * 3),
    ],
)
def test_more_uavs_must_have_room_to_gain_and_do_more_than_another_seed(seeds, ceiling, verdicts):
    curves = {"20 UAVs": [[0.5, 0.8]] * 2, "24 UAVs": seeds, CEILING: [[0.5, ceiling]] * 2}
    runs = {series_name(case, SMALL): trained(*each) for case, each in curves.items()}
    stated_changes = (None, True), (0, True), (None, False)
    judges = [
        latency_training.with_more_uavs(20, 24, stated=stated, last_round=last) for stated, last in stated_changes
    ]

    assert [judge(runs).verdict for judge in judges] == verdicts
    assert judges[0]({name: {0: series[0]} for name, series in runs.items()}).verdict == "untested"


@pytest.mark.parametrize("paper", PAPERS.values(), ids=PAPERS)
def test_claims_name_real_figures_and_every_assumption(paper):
    assert {claim.figure for claim in paper.claims} <= {None, *(figure.name for figure in paper.figures)}
    assert {name for claim in paper.claims for name in claim.depends_on} == {each.name for each in paper.assumptions}
