"""The close-enough travelling salesman: the shortest path from a start to an end that meets every disc."""

from fedflight._numerics.touring.branching import SLICE_WORK, Demand, TourProof
from fedflight._numerics.touring.geometry import Tour
from fedflight._numerics.touring.search import TourSearch, shortest_tour

__all__ = ["SLICE_WORK", "Demand", "Tour", "TourProof", "TourSearch", "shortest_tour"]
