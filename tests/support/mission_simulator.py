"""Flies a mission-clock plan in small steps. It reads the scenario's values, and shares no formula with the source."""

import math
from types import SimpleNamespace

import numpy as np
from scipy.stats import ncx2

_STEPS = 200_000
_AL_HOURANI = {"suburban": (4.88, 0.43, 0.1, 21), "high-rise": (27.23, 0.08, 2.3, 34)}


def fly(scenario, plan):
    """`plan` is a document of decisions. Gives the UAVs, (round, UAV) event times, returns and energies."""
    learning, base, radar = scenario.learning, scenario.base, scenario.radar
    uavs = [
        _Uav(scenario, site, plan["times_s"][u], plan["positions_m"][u]) for u, site in enumerate(scenario.uavs.sites)
    ]
    result = SimpleNamespace(upload_end_s=[], download_end_s=[], energy_j=[uav.propulsion_j() for uav in uavs])
    for n in range(scenario.mission.rounds):
        uploads = []
        for u, uav in enumerate(uavs):
            sensing_w, cpu_hz, uplink_w = (plan[key][n][u] for key in ("sensing_power_w", "cpu_hz", "uplink_power_w"))
            samples = np.broadcast_to(uav.samples, scenario.mission.rounds)[n]
            echo = 2 * radar.delay_spread_s**2 * radar.waveform_factor * radar.bandwidth_hz**3 * radar.pulse_s
            echo *= radar.reflectivity * radar.path_gain**2 / uav.altitude_m**4 / _noise_w(scenario, radar.bandwidth_hz)
            sensing_s = samples / (radar.duty / (2 * radar.pulse_s) * math.log2(1 + echo * sensing_w))
            cycles = learning.local_steps * uav.cycles_per_sample * samples
            start_s = plan["sensing_start_s"][n][u] + sensing_s + cycles / cpu_hz
            bits = learning.model_size_bits + learning.embedding_size_bits
            uploads.append(uav.transfer_end_s(start_s, bits, uplink_w, uav.bandwidth_hz))
            result.energy_j[u] += sensing_w * sensing_s + uav.capacitance * cycles * cpu_hz**2
            result.energy_j[u] += uplink_w * (uploads[-1] - start_s)
        sent_s = max(uploads) + base.steps * base.cycles_per_sample * base.samples / plan["base_cpu_hz"][n]
        result.upload_end_s.append(uploads)
        result.download_end_s.append(
            [
                uav.transfer_end_s(sent_s, learning.model_size_bits, plan["base_power_w"][n], base.bandwidth_hz)
                for uav in uavs
            ]
        )
    result.uavs = uavs
    result.return_s = [uav.times_s[-1] + uav.descent_s for uav in uavs]
    return result


def _noise_w(scenario, bandwidth_hz):
    noise = scenario.radio.noise
    return noise.level * (bandwidth_hz if noise.is_density else 1)


class _Uav:
    def __init__(self, scenario, site, times_s, positions_m):
        self._scenario, self._site, self.times_s, self._places = (
            scenario,
            site,
            times_s,
            np.array(positions_m) @ [1, 1j],
        )
        climbs = scenario.mission.takeoff_and_landing
        self.climb_s, self.descent_s = climbs * self.altitude_m / 3, climbs * self.altitude_m / 1.5

    def __getattr__(self, name):
        own = getattr(self._site, name)
        return getattr(self._scenario.uavs, name) if own is None else own

    def propulsion_j(self):
        wind, times_s = self._scenario.wind, np.linspace(self.times_s[0], self.times_s[-1], _STEPS)
        air = -wind.speed_mps * 1j * np.exp(-1j * math.radians(wind.from_deg)) if wind else 0
        velocity = np.diff(np.interp(times_s, self.times_s, self._places)) / np.diff(times_s)
        # The Matrice and a hover time have the Matrice's proportions. Other drones state only their level flight.
        is_matrice = hasattr(self.propulsion, "hover_time_s") or self.propulsion.climb_power_w
        up, down = (554 / 470, 452 / 470) if is_matrice else (550 / 477, 502 / 477)
        vertical_j = self._power_w(0.0) * (up * self.climb_s + down * self.descent_s)
        return self._power_w(np.abs(velocity - air)) @ np.diff(times_s) + vertical_j

    def transfer_end_s(self, start_s, bits, power_w, bandwidth_hz):
        times_s, moved = self.flow(start_s, self.times_s[-1], power_w, bandwidth_hz)
        # A transfer may be planned to end just as the UAV lands or leaves the radio's reach.
        is_stalled = np.append(np.diff(moved) == 0, True)
        step = np.flatnonzero((moved >= bits) | (is_stalled & (moved >= 0.999 * bits)))[0]
        times_s, moved = self.flow(start_s, times_s[step], power_w, bandwidth_hz)
        return times_s[np.searchsorted(moved, min(bits, moved[-1]))]

    def flow(self, start_s, end_s, power_w, bandwidth_hz):
        """Times from `start_s` to `end_s`, and the bits that have flowed by each."""
        radio, base = self._scenario.radio, self._scenario.base
        times_s = np.linspace(start_s, end_s, _STEPS // 4)
        ground_m = np.abs(np.interp(times_s, self.times_s, self._places) - complex(base.x, base.y))
        snr = power_w * self._gain(ground_m) / _noise_w(self._scenario, bandwidth_hz)
        if radio.fading:
            snr *= ncx2.ppf(radio.fading.outage, 2, 2 * radio.fading.k_factor) / (2 * radio.fading.k_factor + 2)
        # In a step that crosses the least SINR, bits flow for the share of it that is above.
        worse, better = np.minimum(snr[1:], snr[:-1]), np.maximum(snr[1:], snr[:-1])
        share = np.clip((better - (radio.min_sinr or 0)) / np.maximum(better - worse, 1e-12 * better), 0, 1)
        rate_bps = share * bandwidth_hz * np.log2(1 + (worse + better) / 2 / radio.snr_gap)
        return times_s, np.append(0, np.cumsum(rate_bps * np.diff(times_s)))

    def _gain(self, ground_m):
        radio, slant_m = self._scenario.radio, np.hypot(ground_m, self.altitude_m)
        if radio.channel.model == "al-hourani":
            a, b, clear_db, blocked_db = _AL_HOURANI[radio.channel.environment]
            clear = 1 / (1 + a * np.exp(-b * (np.degrees(np.arcsin(self.altitude_m / slant_m)) - a)))
            return radio.reference_gain / slant_m**2 / 10 ** ((clear * clear_db + (1 - clear) * blocked_db) / 10)
        return radio.reference_gain / slant_m ** getattr(radio.channel, "exponent", 2)

    def _power_w(self, v):
        drone = self.propulsion
        if hasattr(drone, "hover_time_s"):
            return drone.rated_battery_j / drone.hover_time_s * np.interp(v, [0, 4, 8, 12], [470, 464, 456, 490]) / 470
        if hasattr(drone, "powers_w"):
            return np.interp(v, drone.speeds_mps, drone.powers_w)
        induced = np.sqrt(np.sqrt(1 + v**4 / (4 * 4.03**4)) - v**2 / (2 * 4.03**2))
        return 79.86 * (1 + 3 * v**2 / 120**2) + 88.63 * induced + 0.6 * 1.225 * 0.05 * 0.503 * v**3 / 2
