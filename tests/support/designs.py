"""A site and a fleet that are quick to design for."""

import tomllib

from support import CASES


def site(**training):
    """Four devices off the route, each of which reaches about 200 m with a payload of 100 kb."""
    places = [(200, 400), (300, 450), (700, -400), (800, -350)]
    return {
        "format": 1,
        "kind": "flying-server",
        "mission": {"rounds": 6, "start": {"x": 0, "y": 0}, "end": {"x": 1000, "y": 0}, "max_duration": "1 h"},
        "uav": {"altitude": "50 m", "speed": "10 m/s", "propulsion": "zeng-2019", "max_power": "30 dBm"},
        "radio": {
            "carrier": "2.4 GHz",
            "bandwidth": "2 MHz",
            "noise": "-80 dBm",
            "upload_time": "1 s",
            "broadcast_time": "0.5 s",
            "min_sinr": "-10 dB",
        },
        "learning": {"model_size": "200 kb", "min_data": "1 Mb", "min_participants": 2, "effective_participants": 1.5},
        "devices": {"max_power": "-3 dBm", "cpu": "1 GHz", "sites": [{"x": x, "y": y} for x, y in places]},
        "training": training,
    }


def fleet(**training):
    """Two UAVs for each of two modalities, on the mission clock."""
    document = tomllib.loads((CASES / "mission-clock" / "ample-20.toml").read_text(encoding="utf-8"))
    document["mission"]["rounds"] = 2
    document["uavs"]["sites"] = document["uavs"]["sites"][8:12]
    document["targets"]["sites"] = document["targets"]["sites"][:5]
    return document | {"training": training}
