"""All that `check` forgives, and the room that proofs leave for it. No other module states a tolerance of either.

A proof must hold for every plan that `check` accepts, so it argues from limits that are looser than the scenario's.
"""

# `check` forgives this share of a limit.
TOLERANCE = 1e-6
# A fleet's UAV may be this far from its home or its target.
PLACE_M = 1e-3
# A path may pass its clearance or its ceiling by this, since the ground is sampled. No proof rests on either.
HEIGHT_M = 0.1
# The relative error of a few operations on floats.
ROUNDING = 1e-14
# The error with which an outage on a shared band is computed, whatever its size.
OUTAGE_ERROR = 1e-12

# Up to four tolerances stack, such as those on a power, on its link, on the data and on the time to train on it.
# Proofs loosen each limit by this factor, and a bound may pass a checked plan by no more.
LENIENCE = 1 + 4 * TOLERANCE

# A path may run along an outline: it is in closed airspace only once it is this deep.
ZONE_SKIN_M = 1e-6
# A gap of less than this between two zones, or between a zone and the fence, is a seam, and closed.
SEAM_M = 2e-2
# Proofs shrink closed airspace by this: a UAV's distance from its place, and ample room for the skin and the tolerance.
ZONE_LENIENCE_M = PLACE_M + 50 * (ZONE_SKIN_M + TOLERANCE)
# Planners keep this much more than the margin, which shuts every seam. Rounding may take a path `GRAZE_M` into it.
CLEARANCE_M = SEAM_M / 2
GRAZE_M = CLEARANCE_M / 100
