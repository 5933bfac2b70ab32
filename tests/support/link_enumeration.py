"""The optimum of a tiny link-clock fleet, by a general solver on every schedule. It shares no code with the product."""

import math
from itertools import permutations, product

import numpy as np
from scipy.optimize import minimize


def optimum_s(scenario):
    """Infinite if no schedule can be flown. Noise must be given as a power."""
    ways = list(permutations(range(len(scenario.targets)), len(scenario.uavs)))
    return min(_latency_s(scenario, schedule) for schedule in product(ways, repeat=scenario.mission.rounds))


def _latency_s(scenario, schedule):
    """The variables are the logarithms of each transfer's and each training's time, and then the rounds' lengths."""
    rounds, uavs, base = len(schedule), len(scenario.uavs), scenario.base
    rows = [[_parts(scenario, n, u, c) for u, c in enumerate(targets)] for n, targets in enumerate(schedule)]
    work_s, gain, least, most = np.moveaxis([[links for links, _, _ in row] for row in rows], -1, 0)
    cycles, download_s = (np.array([[parts[i] for parts in row] for row in rows]) for i in (1, 2))
    capacitance, cpu_hz, budget_j = (
        np.array(scenario.uavs.each(k)) for k in ("capacitance", "cpu_hz", "energy_budget_j")
    )
    if (least > most).any():
        return math.inf
    shortest_s = np.dstack([work_s / np.log1p(most), cycles / cpu_hz])
    longest_s = np.dstack([work_s / np.log1p(np.maximum(least, 1e-6)), 1e4 * cycles / cpu_hz])

    def spare(x):
        time_s = np.exp(x[:-rounds]).reshape(shortest_s.shape)
        link_j = time_s[..., :-1] * np.expm1(work_s / time_s[..., :-1]) / gain
        spent_j = (link_j.sum(axis=2) + capacitance * cycles**3 / time_s[..., -1] ** 2).sum(axis=0)
        return np.append(1 - spent_j / budget_j, x[-rounds:, None] - time_s.sum(axis=2) - download_s)

    low, high = np.log(shortest_s).ravel(), np.log(longest_s).ravel()
    if spare(np.append(high, np.zeros(rounds)))[:uavs].min() < 0:
        return math.inf
    solution = minimize(
        lambda x: x[-rounds:].sum(),
        np.append(np.minimum(low + 0.5, high), np.full(rounds, 20.0)),
        bounds=[*zip(low, high, strict=True), *[(0, None)] * rounds],
        constraints={"type": "ineq", "fun": spare},
        method="SLSQP",
        options={"ftol": 1e-10, "maxiter": 300},
    )
    assert spare(solution.x).min() > -1e-6
    return solution.fun + rounds * base.steps * base.cycles_per_sample * base.samples / base.cpu_hz


def _parts(scenario, n, u, c):
    """UAV u on target c in round n: each link's (work, gain, least SNR, most SNR), its cycles and its download."""
    radio, radar, learning, base, mission = (
        getattr(scenario, k) for k in ("radio", "radar", "learning", "base", "mission")
    )

    def own(name):
        return scenario.uavs.each(name)[u]

    home, target, height = (own("x"), own("y")), scenario.targets.sites[c], own("altitude_m")
    samples, noise, ln2 = own("samples")[n], radio.noise.level, math.log(2)
    echo = 2 * radar.delay_spread_s**2 * radar.waveform_factor * radar.bandwidth_hz**3 * radar.pulse_s / noise
    echo *= radar.reflectivity * radar.path_gain**2 / (math.dist(home, (target.x, target.y)) ** 2 + height**2) ** 2
    symbols_hz = radar.duty / 2 / radar.pulse_s
    links = [
        (
            samples * ln2 / symbols_hz,
            echo,
            2 ** (radar.min_rate_bps / symbols_hz) - 1,
            echo * own("max_sensing_power_w"),
        )
    ]
    bits = ((learning.upload_size_bits or learning.model_size_bits) + learning.embedding_size_bits) / mission.slots
    for slot in range(mission.slots):
        away = max(math.dist(home, (base.x, base.y)) - slot * mission.slot_length_s * own("max_speed_mps"), 0)
        gain = radio.reference_gain / noise / (away**2 + height**2) / radio.snr_gap
        links.append(
            (bits * ln2 / own("bandwidth_hz"), gain, (radio.min_sinr or 0) / radio.snr_gap, gain * own("max_power_w"))
        )
    download_s = learning.model_size_bits / base.bandwidth_hz / math.log2(1 + gain * base.max_power_w)
    return links, learning.local_steps * own("cycles_per_sample") * samples, download_s
