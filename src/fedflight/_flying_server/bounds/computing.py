"""How long the UAV must fly or wait while each round's slowest participant computes."""

from fedflight._core.arrays import Array
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation.groups import far_apart, largest_groups, least_mean_steps


def total_compute_s(problem: Problem) -> Array:
    """What each device computes over the mission, however many visits it has."""
    return problem.min_data_bits * problem.step_s_per_bit * least_mean_steps(problem)


def least_busy_s(problem: Problem) -> float:
    """Devices that never share a round add up. So do all devices, each divided by the size of its largest group."""
    compute_s, bits = total_compute_s(problem), problem.upload_bits.min()
    shared_s = (compute_s / largest_groups(problem, bits)).sum()
    return float(max(shared_s, compute_s[far_apart(problem, compute_s, bits)].sum()))
