"""How a UAV spends a round under a penalty on time, in watts: each part minimises energy + penalty x time.

Whatever the penalty, energy + penalty x time of that response bounds the same sum for any other settings.
So an inexact search for a penalty can cost a little quality, but never makes a bound wrong.
"""

import math
from typing import NamedTuple

from fedflight._core.arrays import Array
from fedflight._numerics.compiled import kernel, routine

# Penalties are sought between the top penalty and this many factors of e below it.
_LOG_PENALTY_SPAN = 55.0
_MAX_STEPS = 80


class Parts(NamedTuple):
    """The constants of a round's parts: sensing, training, upload and download.

    A transfer of `work` takes work / ln(1 + SNR) seconds. Uplink gains and SNRs are over the `snr_gap`.

    Shapes are (UAV,), but (round, UAV) for `sensing_work_s` and `cycles`, and (UAV, slot) for `uplink_gain`.
    At `top_penalty_w` and above, the CPU and the uplink are at their maxima.
    """

    sensing_work_s: Array
    min_echo_snr: float
    max_sensing_power_w: Array
    cycles: Array
    capacitance: Array
    max_cpu_hz: Array
    slot_work_s: Array
    uplink_gain: Array
    min_uplink_snr: float
    max_power_w: Array
    download_s: Array
    top_penalty_w: Array


@kernel
def _best_snr(level: float, least: float, most: float) -> tuple[float, float, bool]:
    """The root z of (1 + z) ln(1 + z) - z = `level`, kept within its limits; ln(1 + z); and whether no limit binds.

    `level` is gain x penalty. The root is a value of Lambert's W, found here by Halley's method from its series.
    """
    snr = min(math.sqrt(2 * level) + level / 3, most)
    nats = math.log1p(snr)
    if snr == most and (1 + snr) * nats - snr <= level:
        return snr, nats, False
    while snr > 1e-4:
        excess = (1 + snr) * nats - snr - level
        step = excess / (nats - excess / (2 * nats * (1 + snr)))
        change = step / (1 + snr)
        snr -= step
        if abs(step) <= 1e-3 * snr:
            nats -= change * (1 + change * (1 / 2 + change / 3))
            break
        nats = math.log1p(snr)
    if snr < least:
        return least, math.log1p(least), False
    return snr, nats, True


@routine
def _transfer(
    work_s: float, gain: float, least_snr: float, most_w: float, penalty_w: float
) -> tuple[float, float, float]:
    """A link's power, its time, and the time saved by each factor of e on the penalty."""
    most_snr = gain * most_w
    snr, nats, is_free = _best_snr(gain * penalty_w, min(least_snr, most_snr), most_snr)
    time_s = work_s / nats
    return snr / gain, time_s, time_s * gain * penalty_w / (nats * nats * (1 + snr)) if is_free else 0.0


@routine
def _clock_hz(capacitance: float, most_hz: float, penalty_w: float) -> float:
    return most_hz if penalty_w >= 2 * capacitance * most_hz**3 else (penalty_w / (2 * capacitance)) ** (1 / 3)


@routine
def _respond(parts: Parts, n: int, u: int, radar_gain: float, penalty_w: float) -> tuple[float, float, float]:
    """UAV u's time and energy in round n, and the time saved by each factor of e on the penalty."""
    power_w, time_s, saving_s = _transfer(
        parts.sensing_work_s[n, u], radar_gain, parts.min_echo_snr, parts.max_sensing_power_w[u], penalty_w
    )
    clock_hz = _clock_hz(parts.capacitance[u], parts.max_cpu_hz[u], penalty_w)
    energy_j = power_w * time_s + parts.capacitance[u] * parts.cycles[n, u] * clock_hz**2
    time_s += parts.cycles[n, u] / clock_hz + parts.download_s[u]
    if clock_hz < parts.max_cpu_hz[u]:
        saving_s += parts.cycles[n, u] / clock_hz / 3
    gain = power_w = slot_s = slot_saving_s = 0.0
    for slot in range(parts.uplink_gain.shape[1]):
        if parts.uplink_gain[u, slot] != gain:
            gain = parts.uplink_gain[u, slot]
            power_w, slot_s, slot_saving_s = _transfer(
                parts.slot_work_s[u], gain, parts.min_uplink_snr, parts.max_power_w[u], penalty_w
            )
        time_s, energy_j, saving_s = time_s + slot_s, energy_j + power_w * slot_s, saving_s + slot_saving_s
    return time_s, energy_j, saving_s


@routine
def _top_penalty_w(parts: Parts, u: int, radar_gain: float) -> float:
    snr = radar_gain * parts.max_sensing_power_w[u]
    return max(parts.top_penalty_w[u], ((1 + snr) * math.log1p(snr) - snr) / radar_gain)


@routine
def _newton_step(point: float, excess: float, slope: float, low: float, high: float) -> tuple[float, float, float]:
    """The next point toward the root of a rising function, and its narrowed bracket. Bisects where Newton fails."""
    low, high = (low, point) if excess > 0 else (point, high)
    ahead = point - excess / slope if slope > 0 else math.inf
    return ahead if low < ahead < high else (low + high) / 2, low, high


@routine
def _meet(
    parts: Parts, n: int, u: int, radar_gain: float, deadline_s: float, guess_w: float, tolerance: float
) -> tuple[float, float, float]:
    """The penalty that takes UAV u to the deadline, the least energy there, and how fast that penalty falls with time.

    Before the UAV's shortest time, the energy carries on along its tangent.
    """
    top = math.log(_top_penalty_w(parts, u, radar_gain))
    low, high = top - _LOG_PENALTY_SPAN, top + 1.0
    log_penalty = min(max(math.log(guess_w), low), top)
    for _ in range(_MAX_STEPS):
        penalty_w = math.exp(log_penalty)
        time_s, energy_j, saving_s = _respond(parts, n, u, radar_gain, penalty_w)
        early_s = deadline_s - time_s
        if abs(early_s) <= tolerance * deadline_s or (log_penalty == top and early_s < 0) or high - low < 1e-12:
            break
        log_penalty, low, high = _newton_step(log_penalty, early_s, saving_s, low, high)
        log_penalty = min(log_penalty, top)
    return penalty_w, energy_j - penalty_w * early_s, penalty_w / saving_s if saving_s > 0 else 0.0


@kernel
def meet_deadlines(
    parts: Parts, radar_gain: Array, deadline_s: Array, penalty_w: Array, energy_j: Array, fall_w_per_s: Array
) -> None:
    """`_meet` for each round and UAV, written into the last three arrays. `penalty_w` comes in as a guess."""
    for n in range(radar_gain.shape[0]):
        for u in range(radar_gain.shape[1]):
            penalty_w[n, u], energy_j[n, u], fall_w_per_s[n, u] = _meet(
                parts, n, u, radar_gain[n, u], deadline_s[n], penalty_w[n, u], 1e-10
            )


@kernel
def tabulate(parts: Parts, n: int, radar_gain: Array, deadline_s: float, penalty_w: Array, energy_j: Array) -> None:
    """A rougher `_meet` in round n, for (UAV, k) gains that fall along k. A gain of zero is skipped.

    The first column of `penalty_w` comes in as a guess.
    """
    for u in range(radar_gain.shape[0]):
        guess_w = penalty_w[u, 0]
        for k in range(radar_gain.shape[1]):
            if radar_gain[u, k] > 0:
                guess_w, energy_j[u, k], _ = _meet(parts, n, u, radar_gain[u, k], deadline_s, guess_w, 3e-3)
                penalty_w[u, k] = guess_w


@kernel
def afford(parts: Parts, radar_gain: Array, budget_j: Array, penalty_w: Array, time_s: Array) -> None:
    """Lower each UAV's penalties by a common factor, as little as keeps it within its budget, and write its times."""
    for u in range(radar_gain.shape[1]):
        shift, low, high = 0.0, -_LOG_PENALTY_SPAN, 0.0
        for _ in range(_MAX_STEPS):
            factor, excess_j, slope_j = math.exp(shift), -budget_j[u], 0.0
            for n in range(radar_gain.shape[0]):
                time_s[n, u], energy_j, saving_s = _respond(parts, n, u, radar_gain[n, u], factor * penalty_w[n, u])
                excess_j, slope_j = excess_j + energy_j, slope_j + factor * penalty_w[n, u] * saving_s
            if abs(excess_j) <= 1e-11 * budget_j[u] or (shift == 0 and excess_j < 0):
                break
            shift, low, high = _newton_step(shift, excess_j, slope_j, low, high)
        for n in range(radar_gain.shape[0]):
            penalty_w[n, u] *= factor


@kernel
def set_controls(
    parts: Parts, radar_gain: Array, penalty_w: Array, sensing_power_w: Array, cpu_hz: Array, uplink_power_w: Array
) -> None:
    """Write the powers and clocks that (round, UAV) penalties call for."""
    for n in range(radar_gain.shape[0]):
        for u in range(radar_gain.shape[1]):
            penalty, most_w = penalty_w[n, u], parts.max_sensing_power_w[u]
            sensing_power_w[n, u], _, _ = _transfer(1.0, radar_gain[n, u], parts.min_echo_snr, most_w, penalty)
            cpu_hz[n, u] = _clock_hz(parts.capacitance[u], parts.max_cpu_hz[u], penalty)
            for slot in range(parts.uplink_gain.shape[1]):
                gain, most_w = parts.uplink_gain[u, slot], parts.max_power_w[u]
                uplink_power_w[n, u, slot], _, _ = _transfer(1.0, gain, parts.min_uplink_snr, most_w, penalty)


@kernel
def target_costs(parts: Parts, n: int, radar_gain: Array, penalty_w: Array, cost_j: Array) -> None:
    """Write the least energy + penalty x time of round n, for (UAV, target) gains and one penalty for each UAV.

    A gain of zero is skipped, and so is a penalty of zero.
    """
    for u in range(radar_gain.shape[0]):
        work_s, most_w, rest_j = parts.sensing_work_s[n, u], parts.max_sensing_power_w[u], math.nan
        for c in range(radar_gain.shape[1] if penalty_w[u] > 0 else 0):
            if radar_gain[u, c] > 0:
                power_w, time_s, _ = _transfer(work_s, radar_gain[u, c], parts.min_echo_snr, most_w, penalty_w[u])
                sensing_j = (power_w + penalty_w[u]) * time_s
                if math.isnan(rest_j):
                    time_s, energy_j, _ = _respond(parts, n, u, radar_gain[u, c], penalty_w[u])
                    rest_j = energy_j + penalty_w[u] * time_s - sensing_j
                cost_j[u, c] = rest_j + sensing_j
