"""A mission-clock scenario as arrays, and the link budget of each UAV."""

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.fleet import Fleet
from fedflight._fleet.scenario import FleetScenario
from fedflight._physics.aircraft import Aircraft
from fedflight._physics.autopilot import real_autopilot
from fedflight._physics.link import Link
from fedflight._physics.propulsion import usable_energy_j


class Transfers:
    """One direction of the radio, for a list of transfers of `bits`. Its arrays have shape (transfer,).

    `snr` is the transmit power over the noise and the fade margin, before the loss. No bit flows beyond `reach_m`
    from the base, which is minus infinity if none flows even overhead.
    """

    def __init__(self, link: Link, bits: float, bandwidth_hz: Array, snr: Array) -> None:
        radio, arrays = link.radio, np.broadcast_arrays(bandwidth_hz, snr, link.height_m, link.offset_m)
        self._radio, self.bits = radio, bits
        self.bandwidth_hz, self.snr, self.altitude_m, self._offset_m = map(np.ravel, arrays)
        link, unlimited = Link(radio, self.altitude_m, self._offset_m), np.full(self.snr.shape, np.inf)
        self.reach_m = link.reach_m(self.snr / radio.min_sinr) if radio.min_sinr else unlimited

    def rate_bps(self, ground_m: Array, transfers: IntArray) -> Array:
        """The rate within reach, at (transfer, n) horizontal distances from the base."""
        loss = Link(self._radio, self.altitude_m[transfers, None], self._offset_m[transfers, None]).loss(ground_m)
        return self._radio.rate_bps(self.bandwidth_hz[transfers, None], self.snr[transfers, None] / loss)


class Problem(Fleet):
    """Arrays have shape (UAV,) unless they say otherwise."""

    def __init__(self, scenario: FleetScenario) -> None:
        super().__init__(scenario)
        uavs = scenario.uavs
        batteries = zip(*map(uavs.each, ("battery_j", "charge_j", "reserve")), strict=True)
        self.usable_battery_j = np.array([usable_energy_j(*battery) for battery in batteries])
        self.aircraft = tuple(
            Aircraft.of(
                propulsion,
                scenario.wind,
                altitude_m=float(self.altitude_m[uav]),
                top_airspeed_mps=float(self.max_speed_mps[uav]),
                usable_j=float(self.usable_battery_j[uav]),
                counts_vertical=scenario.mission.takeoff_and_landing,
                autopilot=real_autopilot(autopilot),
            )
            for uav, (propulsion, autopilot) in enumerate(
                zip(uavs.each("propulsion"), uavs.each("autopilot"), strict=True)
            )
        )
        self.has_autopilot = np.array([own.autopilot is not None for own in self.aircraft])
        self.link = Link(self.radio, self.altitude_m, np.array([own.hold_error_m for own in self.aircraft]))
        # The separation that is a limit. A fleet of ideal UAVs only gets a warning.
        self.separation_m = scenario.airspace.separation_m if self.has_autopilot.any() else 0.0
        self.covers_targets = scenario.mission.cover_targets
        self.wind_mps, self.wind_speed_mps = self.aircraft[0].wind_mps, self.aircraft[0].wind_speed_mps
        self.takeoff_s = np.array([own.takeoff_s for own in self.aircraft])
        self.landing_s = np.array([own.landing_s for own in self.aircraft])
        self.takeoff_j = np.array([own.takeoff_j for own in self.aircraft])
        self.landing_j = np.array([own.landing_j for own in self.aircraft])
        self.hover_power_w = np.array([own.hover_power_w for own in self.aircraft])
        # The places that legs join are the targets, then the distinct homes. `home` is each UAV's index among them.
        homes_m, which = np.unique(self.homes_m, axis=0, return_inverse=True)
        self.places_m, self.home = np.vstack([self.targets_m, homes_m]), self.targets + which.ravel()
        self.echo_snr_per_w = self.radar.snr_per_watt(self.altitude_m**2, self.radar_noise_w)

        # At full power and clock. The first two are (round, UAV).
        self.least_sensing_s = self.samples / self.radar_rate_bps(self.max_sensing_power_w)
        self.least_training_s = self.cycles / self.max_cpu_hz
        self.least_base_s = self.base_cycles / scenario.base.cpu_hz

    def power_w(self, airspeed_mps: Array) -> Array:
        """What the rotors draw at airspeeds whose first axis is the UAV."""
        return np.array([aircraft.power_w(own) for aircraft, own in zip(self.aircraft, airspeed_mps, strict=True)])

    def pad_berths_m(self, separation_m: float) -> Array:
        """(UAV, UAV): how far on the map the first must stay from the second's pad, for its climb and its descent."""
        above_m = np.maximum(self.altitude_m[:, None] - self.altitude_m, 0)
        return np.sqrt(np.maximum(separation_m**2 - above_m**2, 0)) * ~np.eye(self.uavs, dtype=bool)

    def radar_rate_bps(self, power_w: Array) -> Array:
        """Straight above the target."""
        return self.radar.rate_bps(self.echo_snr_per_w * power_w)

    def uplink(self, power_w: Array) -> Transfers:
        """`power_w` is (UAV,) or (round, UAV)."""
        snr = power_w / self.uplink_noise_w / self.radio.fade_margin()
        return Transfers(self.link, self.upload_bits, self.bandwidth_hz, snr)

    def downlink(self, base_power_w: Array | float) -> Transfers:
        """`base_power_w` is one number, or (round, 1). Each UAV hears the base's whole band and power."""
        snr = np.asarray(base_power_w) / self.downlink_noise_w / self.radio.fade_margin()
        return Transfers(self.link, self.download_bits, np.array(self.scenario.base.bandwidth_hz), snr)

    def full_power_links(self) -> tuple[Transfers, Transfers]:
        """The uplink and the downlink, each with a transfer for each UAV."""
        return self.uplink(self.max_power_w), self.downlink(self.scenario.base.max_power_w)
