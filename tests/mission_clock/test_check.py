"""Plans written by hand: the integration, every limit, the closest approach and the timeline."""

import numpy as np
import pytest
from scipy.optimize import brentq
from support.mission_scenarios import box, fleet_at, written_plan

import fedflight
from fedflight._core.errors import InputError
from fedflight._fleet.mission_clock.evaluate import evaluate
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem

HOMES, TARGETS = [(500, 0), (500, 200)], [(400, 0), (400, 200), (900, 900)]


def outcome_of(scenario, plan):
    return evaluate(Problem(scenario), Decisions.from_document(plan, scenario))


def hovering(overrides=None):
    """Two UAVs fly 100 m to their targets, hover through two rounds of about 13 s, and fly back."""
    scenario = fedflight.load_scenario(fleet_at(HOMES, TARGETS))
    paths = [[(0, 500, y), (5, 400, y), (45, 400, y), (50, 500, y)] for y in (0, 200)]
    return fedflight.load_scenario(scenario, overrides), written_plan(
        scenario, [[0, 1], [0, 1]], [[5, 5], [25, 25]], paths
    )


@pytest.mark.parametrize(("megabits", "hovering_s", "flying_s"), [(40, 40.80, 33.94), (400, 408.00, 140.19)])
def test_an_upload_flown_toward_the_base_and_back(megabits, hovering_s, flying_s):
    sizes = {"learning.model_size": f"{megabits} Mb", "learning.embedding_size": "0 Mb"}
    scenario = fedflight.load_scenario(fleet_at([(1800, 0)], [(1800, 0)], rounds=1), sizes)

    def upload_s(path):
        events = outcome_of(
            scenario, written_plan(scenario, [[0]], [[0]], [[(0, 1800, 0), *path, (999, 1800, 0)]])
        ).events
        return events.upload_end_s.item() - events.training_end_s.item(), events.training_end_s.item()

    still_s, trained_s = upload_s([])

    def late_s(away_s):
        turn = (trained_s + away_s / 2, 1800 - 25 * away_s / 2, 0)
        return upload_s([(trained_s, 1800, 0), turn, (trained_s + away_s, 1800, 0)])[0] - away_s

    assert still_s == pytest.approx(hovering_s, abs=0.005)
    assert brentq(late_s, 1, 144) == pytest.approx(flying_s, abs=0.005)


def test_no_bit_flows_under_the_least_sinr():
    # Full power gives 10 dB at a slant range of 562.3 m, which is 553.4 m along the ground.
    scenario = fedflight.load_scenario(fleet_at([(800, 0)], [(800, 0)], 1), {"radio.min_sinr": "10 dB"})

    def uploaded(turn_m):
        path = [(0, 800, 0), (1, 800, 0), (21, turn_m, 0), (60, turn_m, 0), (80, 800, 0)]
        return outcome_of(scenario, written_plan(scenario, [[0]], [[0]], [path])).events

    assert uploaded(553.5).uploaded_bits.item() == 0
    assert uploaded(553.3).upload_end_s.item() == pytest.approx(21 + 40 / np.log2(11), abs=0.02)


def test_a_sound_plan_passes_and_its_phases_tile_its_time():
    scenario, plan = hovering()
    verdict, outcome = fedflight.check(plan, scenario), outcome_of(scenario, plan)
    assert (verdict.feasible, verdict.objective) == (True, 50)
    assert [warning[:34] for warning in verdict.warnings] == ["1 of the 3 targets is never sensed"]
    spans_s = sum((end - start).sum(axis=0) for start, end in outcome.phases_s().values())
    assert spans_s == pytest.approx(outcome.return_s)
    assert outcome.energy_parts_j()["hover"] == pytest.approx([40 * 168.49] * 2)


@pytest.mark.parametrize(
    ("key", "index", "value", "named"),
    [
        ("positions_m", (1, 0, 0), 503, ("distance from home at the start", None, "u2", 3, "m")),
        ("positions_m", (0, 3, 1), 4, ("distance from home at the end", None, "u1", 4, "m")),
        ("times_s", (0, 0), 1, ("start of the path", None, "u1", 1, "s")),
        ("times_s", (1, 3), 47, ("airspeed", 1, "u2", 25, "m/s")),
        ("target", (1, 0), 1, ("UAVs on one target", 1, "u2", 1, "")),
        ("sensing_start_s", (0, 1), 4, ("distance from the target", 0, "u2", 20, "m")),
        ("sensing_start_s", (1, 0), 10, ("start of sensing", 1, "u1", None, "s")),
        ("sensing_start_s", (1, 1), 44, ("bits uploaded", 1, "u2", None, "bit")),
        ("sensing_power_w", (0, 0), 1, ("sensing power", 0, "u1", 1 - 10**-0.5, "W")),
        ("sensing_power_w", (1, 1), 0, ("radar rate", 1, "u2", 100, "bit/s")),
        ("cpu_hz", (1, 0), 3e9, ("CPU clock", 1, "u1", 1e9, "Hz")),
        ("uplink_power_w", (0, 1), -1, ("uplink power", 0, "u2", 1, "W")),
        ("base_power_w", (1,), 1e-9, ("bits downloaded", 1, "u1", None, "bit")),
        ("base_power_w", (0,), 4, ("base power", 0, None, 4 - 10**0.5, "W")),
        ("base_cpu_hz", (1,), 11e9, ("base CPU clock", 1, None, 1e9, "Hz")),
    ],
)
def test_each_broken_decision_is_named(key, index, value, named):
    scenario, plan = hovering()
    changed = np.array(plan[key], dtype=float)
    changed[index] = value
    limit, round_, uav, amount, unit = named
    found = {
        (v.limit, v.round, v.device, v.unit): v for v in fedflight.check(plan | {key: changed}, scenario).violations
    }
    assert amount is None or found[limit, round_, uav, unit].amount == pytest.approx(amount)
    assert found[limit, round_, uav, unit].amount > 0


@pytest.mark.parametrize(
    ("overrides", "limit", "uavs"),
    [
        ({"uavs.sites.u2.battery": "3 Wh", "uavs.sites.u2.reserve": 0.3}, "battery energy", {"u2"}),
        ({"wind": {"speed": "6 m/s", "from": "W"}}, "airspeed", {"u1", "u2"}),
        ({"radio.min_sinr": "12.2 dB"}, "bits uploaded", {"u2"}),
        ({"radio.fading": {"k_factor": "0 dB", "outage": 0.01}}, "bits uploaded", {"u1", "u2"}),
        ({"mission.takeoff_and_landing": True}, "start of the path", {"u1", "u2"}),
        (
            {"airspace.no_fly": [{"id": "mast", "corners": box(440, -5, 450, 5)}]},
            "trespass on the no-fly zone mast",
            {"u1"},
        ),
        ({"airspace.fence": box(0, -50, 600, 205), "airspace.margin": "10 m"}, "trespass on the fence", {"u2"}),
    ],
)
def test_each_option_is_held_against_the_plan(overrides, limit, uavs):
    scenario, plan = hovering(overrides)
    assert {v.device for v in fedflight.check(plan, scenario).violations if v.limit == limit} == uavs


def test_leaving_the_target_in_the_middle_of_sensing_is_seen():
    scenario, plan = hovering()
    plan["times_s"][0][2:2], plan["positions_m"][0][2:2] = [5.1, 5.2], [[402, 0], [400, 0]]
    amounts = {violation.limit: violation.amount for violation in fedflight.check(plan, scenario).violations}
    assert amounts == pytest.approx({"distance from the target": 2, "flight while sensing": 4})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("times_s", [[0, 5, 5, 50], [0, 5, 45, 50]], r"times_s\[0\] has 5 after 5"),
        ("times_s", [[0], [0]], "at least two times"),
        ("times_s", [[0, 5, 50], [0, 5, 50]], r"positions_m\[0\] has 4 x 2"),
        ("target", [[0, 1], [0, 3]], "from 0 to 2"),
    ],
)
def test_a_malformed_plan_is_refused(key, value, message):
    scenario, plan = hovering()
    with pytest.raises(InputError, match=message):
        fedflight.check(plan | {key: value}, scenario)


def test_paths_that_cross_get_a_warning_whenever_they_are_flown():
    document = fleet_at([(-100, 0), (0, -104)], [(100, 0), (0, 96)], rounds=1)
    scenario = fedflight.load_scenario(fedflight.load_scenario(document), {"uavs.sites.u2.altitude": "103 m"})
    paths = [
        [(0, -100, 0), (10, 100, 0), (70, 100, 0), (99, -100, 0)],
        [(0, 0, -104), (50, 0, 96), (70, 0, 96), (80, 0, -104)],
    ]
    plan = written_plan(scenario, [[0, 1]], [[10, 50]], paths)
    verdict = fedflight.check(plan, scenario)
    assert verdict.feasible and "u1 and u2 come within 3.0 m, at x = 0 m, y = 0 m and 100 m up" in verdict.warnings[0]
    assert not fedflight.check(plan, fedflight.load_scenario(scenario, {"airspace.separation": "3 m"})).warnings


def test_a_shared_pad_gets_a_warning_whatever_the_altitudes():
    document = fleet_at([(0, 0), (0, 0)], [(30, 0), (0, 40)], rounds=1)
    scenario = fedflight.load_scenario(fedflight.load_scenario(document), {"uavs.sites.u2.altitude": "120 m"})
    paths = [[(0, 0, 0), (5, x, y), (20, x, y), (25, 0, 0)] for x, y in ((30, 0), (0, 40))]
    (warning,) = fedflight.check(written_plan(scenario, [[0, 1]], [[5, 5]], paths), scenario).warnings
    assert "come within 0.0 m" in warning


def test_the_timeline_has_a_track_for_each_uav_and_running_totals():
    scenario, plan = hovering({"airspace.fence": box(0, -50, 600, 250)})
    told, outcome = fedflight.load_plan(plan, scenario).timeline, outcome_of(scenario, plan)
    assert told.has_base and told.airspace.fence and [track.id for track in told.flights] == ["u1", "u2"]
    assert told.energy_j == pytest.approx(sum(track.energy_j for track in told.flights))
    first, second = told.rounds
    radio_j = (outcome.sensing_j + outcome.training_j + outcome.upload_j)[1].sum()
    assert second.energy_j - first.energy_j == pytest.approx(2 * 168.49 * (second.end_s - first.end_s) + radio_j)
