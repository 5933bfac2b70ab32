import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES
from support.small_mission import TEXT, small_scenario

import fedflight
from fedflight._files.overrides import parse_assignments
from fedflight._files.scenario_file import write_scenario

IN_DEGREES = {
    "mission.start": {"lat": 46.0, "lon": 7.0},
    "mission.end": None,
    "devices.sites": [{"lat": 46.001, "lon": 7.0}, {"lat": 46.0, "lon": 7.001}],
}


@pytest.mark.parametrize("case", [path for path in sorted(CASES.glob("*/*.toml")) if "00" not in path.stem], ids=str)
def test_a_written_scenario_reads_back_the_same(case, tmp_path):
    scenario = fedflight.load_scenario(case)
    write_scenario(scenario, tmp_path / "s.toml")
    assert fedflight.load_scenario(tmp_path / "s.toml") == scenario


def test_degrees_become_metres_about_the_start():
    scenario = small_scenario(IN_DEGREES)
    assert (scenario.mission.origin.lat, scenario.mission.origin.lon) == (46, 7)
    assert scenario.devices.positions_m.ravel() == pytest.approx([0, 111.15, 77.46, 0], abs=0.01)
    assert scenario.mission.end == scenario.mission.start
    assert scenario.devices.ids == ("d1", "d2")
    moved = fedflight.load_scenario(scenario, {"mission.end": {"lat": 46.001, "lon": 7.0}})
    assert moved.mission.end.y == pytest.approx(111.15, abs=0.01)


def test_a_site_keeps_its_own_value_when_the_default_changes():
    varied = fedflight.load_scenario(small_scenario(), {"devices.cpu": "500 MHz", "devices.sites.a.cpu": "3 GHz"})
    assert varied.devices.each("cpu_hz") == [3e9, 5e8, 2e9]


def test_a_generated_id_never_takes_a_given_one():
    sites = [{"x": 0, "y": 0}, {"id": "d1", "x": 1, "y": 0}, {"id": 7, "x": 2, "y": 0}]
    assert small_scenario({"devices.sites": sites}).devices.ids == ("d1'", "d1", "7")


def test_assignments_read_as_toml_or_else_as_text():
    texts = ["a.b=4 Mb", 'a.c="4 Mb"', "a.d = 20", "a.e=true", "a.f={x=1, y=2}", "a.g=", "a.h=../data"]
    assert list(parse_assignments(texts).values()) == ["4 Mb", "4 Mb", 20, True, {"x": 1, "y": 2}, None, "../data"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("radio.noise=-80", 'radio.noise = -80 has no unit. Write "-80 dBm"'),
        ("uav.speed=10 kg", 'uav.speed = "10 kg" has an unknown unit'),
        ("uav.altitude=10 s", 'uav.altitude = "10 s" has a unit of time'),
        ("radio.bandwith=1 MHz", "Did you mean bandwidth?"),
        ("misson.rounds=3", "Did you mean mission?"),
        ("mission.rounds=0", "mission.rounds = 0 must be a whole number from 1 to 20000"),
        ("mission.rounds=4000000000", "mission.rounds = 4000000000 must be a whole number from 1 to 20000"),
        ("mission.rounds=true", "mission.rounds = true must be a whole number from 1 to 20000"),
        ("mission.start.x=nan", "mission.start.x = nan must be a finite number"),
        ("devices.capacitance=inf", "devices.capacitance = inf must be a finite number"),
        ("learning.model_size=-1 Mb", 'learning.model_size = "-1 Mb" must be above zero'),
        ("format=2", "format = 2 is unknown"),
        ('format="1"', "without quotes"),
        ("kind=flyingserver", "Did you mean flying-server?"),
        ("devices.sites.b.id=a", 'gives the id "a" twice'),
        ("devices.sites.b.cpu=2", "devices.sites[b].cpu = 2 has no unit"),
        ("devices.cpu=", "devices.cpu is missing, and site a has no value of its own"),
        ("uav.propulsion=", "uav.propulsion is missing"),
        ("mission.start={lat=46, lon=7}", "is in metres (x, y) and mission.start is in degrees"),
        ("learning.local_steps=[1, 2]", "learning.local_steps has 2 values"),
        ("mission.rounds.x=1", "mission.rounds is not a table"),
        ("rounds", "needs the form table.key=value"),
    ],
)
def test_bad_input_exits_2_names_the_key_and_keeps_earlier_output(cli, tmp_path, assignment, message):
    (tmp_path / "s.toml").write_text(TEXT)
    (tmp_path / "plan.json").write_text("earlier")
    status, out, err = cli("plan", tmp_path / "s.toml", "-o", tmp_path / "plan.json", "--set", assignment)
    assert (status, out) == (2, "")
    assert message in err
    assert (tmp_path / "plan.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"base.x": None, "base.y": None}, r"base\.x is missing"),
        ({"uavs.energy_budget": "6 J"}, r'uavs\.energy_budget = "6 J" belongs to the link clock'),
        ({"uavs.sites.u3.energy_budget": "6 J"}, r"uavs\.sites\[u3\]\.energy_budget"),
        ({"uavs.reserve": 1.2}, r"uavs\.reserve = 1\.2 must be less than 1"),
        ({"mission.slots": 20}, r"mission\.slots = 20 belongs to the link clock"),
        ({"uavs.samples": [1, 2]}, r"uavs\.samples has 2 values"),
    ],
)
def test_bad_fleet_input_names_the_key(overrides, message):
    with pytest.raises(fedflight.InputError, match=rf"ample-20\.toml: {message}"):
        fedflight.load_scenario(CASES / "mission-clock" / "ample-20.toml", overrides)


def test_a_line_that_is_not_toml_is_shown_with_its_hidden_characters(tmp_path):
    (tmp_path / "s.toml").write_text(TEXT.replace("rounds = 3", "rounds =\u00a03"), encoding="utf-8")
    with pytest.raises(fedflight.InputError, match=r"line 6.*'rounds =\\xa03'"):
        fedflight.load_scenario(tmp_path / "s.toml")


def test_far_too_many_sites_are_refused_before_they_are_parsed(tmp_path):
    (tmp_path / "s.toml").write_text("sites = [" + "{ x = 1, y = 2 }," * 100_000)
    with pytest.raises(fedflight.InputError, match="about 100000 sites and places, and the limit is 20000"):
        fedflight.load_scenario(tmp_path / "s.toml")


def test_swapped_degrees_are_caught():
    with pytest.raises(fedflight.InputError, match="lat and lon swapped"):
        small_scenario(IN_DEGREES | {"devices.sites": [{"lat": 7.0, "lon": 46.0}]})


def dotted_keys(table, prefix=""):
    for key, value in table.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from dotted_keys(value, f"{prefix}{key}.")


KEYS = [*dotted_keys(small_scenario().to_document()), "wind", "wind.from", "radio.fading", "airspace.fence", "training"]
VALUES = ["0", "-1", "1e400", "nan", "[]", "[[]]", "[{}]", "{}", "{lat=1}", "[{x=1}]", "1979-05-27", "true", "9" * 400]


@given(st.sampled_from(KEYS) | st.text("ab.sites0", max_size=9), st.sampled_from(VALUES) | st.text(max_size=9))
def test_any_assignment_gives_a_scenario_that_stores_or_an_input_error(key, value):
    try:
        scenario = fedflight.load_scenario(tomllib.loads(TEXT), parse_assignments([f"{key}={value}"]))
    except fedflight.InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert fedflight.load_scenario(scenario.to_document()) == scenario
