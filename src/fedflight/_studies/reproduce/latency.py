"""The paper "Latency-aware Multimodal Federated Learning over UAV Networks" (Shaon and Nguyen)."""

from fedflight._studies.reproduce import latency_planning, latency_training
from fedflight._studies.reproduce.claims import Assumption, Paper

_RADAR = ("duty", "pulse", "bandwidth", "waveform_factor", "delay_spread", "path_gain", "reflectivity", "min_rate")
_WORK = ("uavs.samples", "uavs.cycles_per_sample", "base.steps", "base.samples", "base.cycles_per_sample")

PAPER = Paper(
    "latency",
    "Latency-aware Multimodal Federated Learning over UAV Networks",
    "Shaon and Nguyen",
    (*latency_training.FIGURES, *latency_planning.FIGURES),
    (*latency_training.CLAIMS, *latency_planning.CLAIMS),
    [
        Assumption("radar", [f"radar.{name}" for name in _RADAR]),
        Assumption("targets", words="Thirty places within 200 m of the UAVs' start."),
        Assumption("link", ["radio.reference_gain", "uavs.bandwidth"]),
        Assumption("flight", ["uavs.altitude", "uavs.max_speed", "mission.slots", "mission.slot_length"]),
        Assumption("payload", ["learning.model_size", "learning.embedding_size"]),
        Assumption("workload", ["mission.rounds", *_WORK]),
        Assumption("budget", ["uavs.energy_budget"]),
        Assumption("fixed share", words="A baseline holds what it does not choose at half its maximum."),
        Assumption("swept values", words="The points on each axis. A stated saving is judged at the highest."),
        Assumption("start", words="Random targets in range and a straight flight; for Fig. 11, a bowed flight."),
        Assumption("model", words="An MLP of 32 units on window features, with batches of 32. FedProx's mu is 0.01."),
        Assumption(
            "protocol",
            words="The base trains its decoder on a labelled probe set: a large one of up to 300 samples, or a small "
            f"one of {latency_training.SMALL_PROBE_PER_CLASS} for each class. FedProx has none.",
        ),
        Assumption("non-IID split", words="Each UAV holds two classes."),
        Assumption("data per UAV", words=f"In Fig. 4 each UAV holds {latency_training.SAMPLES_EACH} samples."),
    ],
    # The flight reaches as far, and each round has the same energy.
    quick_changes={
        "mission.rounds": 2,
        "mission.slots": 5,
        "mission.slot_length": "19 s",
        "uavs.energy_budget": "2.4 J",
    },
)
