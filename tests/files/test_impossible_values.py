import json

import pytest
from support import CASES
from support.small_mission import small_scenario

import fedflight

FLEET = CASES / "mission-clock" / "ample-20.toml"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"radio.noise": "-174 dBm", "radio.bandwidth": "20 MHz"}, r'73 dB under .* -100.96 dBm.*"-174 dBm/Hz"'),
        ({"radio.noise": "-204 dBm/Hz"}, "30 dB under"),
        ({"radio.carrier": None, "radio.reference_gain": "40 dB"}, 'like "-40 dB"'),
        ({"radio.channel": {"model": "log-distance", "exponent": 3, "reference_loss": "-40 dB"}}, 'like "40 dB"'),
        ({"radio.carrier": "2.4 kHz", "radio.reference_gain": None}, "cannot carry"),
        ({"uav.altitude": "3 m"}, "more than 5 m"),
    ],
)
def test_an_impossible_value_stops_planning(changes, message):
    with pytest.raises(fedflight.InputError, match=message):
        fedflight.plan(small_scenario(changes))


@pytest.mark.parametrize(
    "changes", [{"radio.noise": "-174 dBm"}, {"radar.path_gain": 100}, {"uavs.sites.u3.altitude": "2 m"}]
)
def test_a_fleet_is_held_to_the_same(changes):
    with pytest.raises(fedflight.InputError, match=next(iter(changes)).rpartition(".")[2]):
        fedflight.plan(fedflight.load_scenario(FLEET, changes))


def test_a_stored_plan_with_such_a_value_opens_with_a_warning(tmp_path, caplog):
    path = tmp_path / "plan.json"
    fedflight.plan(small_scenario({"radio.noise": "-174 dBm/Hz"}), gap=0.5).save(path)
    stored = json.loads(path.read_text())
    stored["scenario"]["radio"]["noise"] = "-174 dBm"
    path.write_text(json.dumps(stored))
    assert not caplog.messages
    assert fedflight.load_plan(path).feasible
    assert "under the thermal noise" in caplog.text
