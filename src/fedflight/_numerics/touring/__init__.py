"""The close-enough travelling salesman: the shortest path from a start to an end that meets every disc."""

from fedflight._numerics.touring.frame import Tour
from fedflight._numerics.touring.proof import SLICE_WORK, Demand, TourProof
from fedflight._numerics.touring.search import TourSearch, shortest_tour, solve_order

__all__ = ["SLICE_WORK", "Demand", "Tour", "TourProof", "TourSearch", "shortest_tour", "solve_order"]
