"""What steers the search, and how much work each of its parts may take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """Work is counted, and never timed, so that a seed repeats its plan. A choice is a target that a UAV may take."""

    # Each pass aims to close this share of the gap. A deep aim makes every UAV that matters overspend, which shows
    # its multiplier; a shallow one tunes the plan.
    aims: tuple[float, ...] = (0.55, 1.0, 1.0, 3.0, 0.5, 1.0, 8.0, 1.0, 0.3, 1.0)
    quick_passes: int = 2  # These run whatever gap was asked for.
    max_timing_work: int = 300_000  # Rounds x UAVs x slots, over all passes.
    budget_margins: tuple[float, ...] = (0.1, 0.03, 0.01, 1e-3, 1e-4)  # Shares that a first schedule tries to spare.

    # One reassignment of targets.
    max_matching_work: float = 5e8  # UAVs x their choices, over all matchings.
    greedy_sweeps: int = 3  # These stand in if not every round can be matched.
    moves_a_choice: int = 80  # Of annealing, in each round.
    max_moves: int = 2_000_000

    # Lower bounds.
    max_priced_work: float = 2.5e9  # UAVs x their choices, over all matchings.
    max_deadline_work: int = 200_000  # Choices x slots, over the rounds of one bound under deadlines.
    doubtful_gap: float = 0.005  # Above this, a linear program chooses the multipliers,
    max_linear_pairs: int = 2_500  # for up to this many choices over the rounds that differ.
    max_integer_pairs: int = 600  # The same over all rounds, for the integer program that looks for any schedule.

    # Enumeration.
    max_schedules: int = 20_000
    max_solves: int = 400
