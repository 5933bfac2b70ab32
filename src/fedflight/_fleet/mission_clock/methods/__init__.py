"""The mission clock's methods and proofs, and the options that each supports."""

from fedflight._fleet.mission_clock.bounds import certify
from fedflight._fleet.mission_clock.infeasibility import refute
from fedflight._fleet.mission_clock.methods import fast
from fedflight._plans.kind import Solver, Solvers

# A new option belongs here only once `fast` plans for it, and every bound has been shown to hold under it.
_FIELD_OPTIONS = frozenset(
    {
        *("radio.channel", "radio.fading.outage", "wind", "airspace.no_fly", "airspace.fence", "airspace.sight"),
        *("uavs.autopilot", "mission.cover_targets", "terrain"),
    }
)

SOLVERS = Solvers(
    refute=refute,
    bound=Solver(certify, _FIELD_OPTIONS),
    methods={"fast": Solver(fast.solve, _FIELD_OPTIONS)},
)
