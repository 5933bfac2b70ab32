"""The energy paper, and what it leaves to be assumed."""

from fedflight._studies.reproduce.energy.claims import CLAIMS
from fedflight._studies.reproduce.energy.figures import FIGURES
from fedflight._studies.reproduce.paper import Assumption, Paper

_LOSS_CONSTANTS = (
    "smoothness",
    "convexity",
    "learning_rate",
    "gradient_variance",
    "gradient_square_norm",
    "optimum_square_spread",
    "initial_square_distance",
)

PAPER = Paper(
    "energy",
    "Energy-efficient Federated Learning for UAV Communications",
    "Fu and Ku",
    FIGURES,
    CLAIMS,
    [
        Assumption("rotor", ["uav.propulsion"]),
        Assumption("local steps", ["learning.local_steps"]),
        Assumption(
            "loss constants",
            [f"learning.bound.{name}" for name in _LOSS_CONSTANTS],
            "The last was chosen so that (25) binds, which two devices a round then break.",
        ),
        Assumption("model sizes", words="Fig. 3 starts at the paper's 8.065 Mb, and ends at Fig. 4's largest size."),
        Assumption("path shapes", words="The curve, middle and asymptotic paths pass through the devices' centre."),
    ],
)
