"""A mission-clock scenario as arrays, and the link budget of each UAV."""

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.fleet import Fleet
from fedflight._fleet.scenario import FleetScenario
from fedflight._physics.flight import Flight
from fedflight._physics.propulsion import usable_energy_j
from fedflight._physics.radio import RadioTable


class Link:
    """One direction of the radio, for a list of transfers. Its arrays have shape (transfer,).

    `snr` is the transmit power over the noise and the fade margin, before the loss. No bit flows beyond `reach_m`
    from the base, which is minus infinity if none flows even overhead.
    """

    def __init__(self, radio: RadioTable, bits: float, bandwidth_hz: Array, snr: Array, altitude_m: Array) -> None:
        self.radio, self.bits = radio, bits
        self.bandwidth_hz, self.snr, self.altitude_m = map(np.ravel, np.broadcast_arrays(bandwidth_hz, snr, altitude_m))
        unlimited = np.full(self.snr.shape, np.inf)
        self.reach_m = radio.reach_m(self.snr / radio.min_sinr, self.altitude_m) if radio.min_sinr else unlimited

    def rate_bps(self, ground_m: Array, transfers: IntArray) -> Array:
        """The rate within reach, at (transfer, n) horizontal distances from the base."""
        loss = self.radio.loss(ground_m, self.altitude_m[transfers, None])
        return self.radio.rate_bps(self.bandwidth_hz[transfers, None], self.snr[transfers, None] / loss)


class Problem(Fleet):
    """Arrays have shape (UAV,) unless they say otherwise."""

    def __init__(self, scenario: FleetScenario) -> None:
        super().__init__(scenario)
        uavs = scenario.uavs
        climbs_m = self.altitude_m * scenario.mission.takeoff_and_landing
        self.flights = tuple(
            Flight.of(propulsion, scenario.wind, float(climb_m))
            for propulsion, climb_m in zip(uavs.each("propulsion"), climbs_m, strict=True)
        )
        self.wind_mps, self.wind_speed_mps = self.flights[0].wind_mps, self.flights[0].wind_speed_mps
        self.takeoff_s = np.array([flight.takeoff_s for flight in self.flights])
        self.landing_s = np.array([flight.landing_s for flight in self.flights])
        self.takeoff_j = np.array([flight.takeoff_j for flight in self.flights])
        self.landing_j = np.array([flight.landing_j for flight in self.flights])
        self.hover_power_w = np.array([flight.hover_power_w for flight in self.flights])
        self.usable_battery_j = np.array(
            list(map(usable_energy_j, *map(uavs.each, ("battery_j", "charge_j", "reserve"))))
        )
        # The places that legs join are the targets, then the distinct homes. `home` is each UAV's index among them.
        homes_m, which = np.unique(self.homes_m, axis=0, return_inverse=True)
        self.places_m, self.home = np.vstack([self.targets_m, homes_m]), self.targets + which.ravel()
        self.echo_snr_per_w = self.radar.snr_per_watt(self.altitude_m**2, self.radar_noise_w)

        # At full power and clock. The first two are (round, UAV).
        self.least_sensing_s = self.samples / self.radar_rate_bps(self.max_sensing_power_w)
        self.least_training_s = self.cycles / self.max_cpu_hz
        self.least_base_s = self.base_cycles / scenario.base.cpu_hz

    def radar_rate_bps(self, power_w: Array) -> Array:
        """Straight above the target."""
        return self.radar.rate_bps(self.echo_snr_per_w * power_w)

    def uplink(self, power_w: Array) -> Link:
        """`power_w` is (UAV,) or (round, UAV)."""
        snr = power_w / self.uplink_noise_w / self.radio.fade_margin()
        return Link(self.radio, self.upload_bits, self.bandwidth_hz, snr, self.altitude_m)

    def downlink(self, base_power_w: Array | float) -> Link:
        """`base_power_w` is one number, or (round, 1). Each UAV hears the base's whole band and power."""
        snr = np.asarray(base_power_w) / self.downlink_noise_w / self.radio.fade_margin()
        return Link(self.radio, self.download_bits, np.array(self.scenario.base.bandwidth_hz), snr, self.altitude_m)

    def full_power_links(self) -> tuple[Link, Link]:
        """The uplink and the downlink, each with a transfer for each UAV."""
        return self.uplink(self.max_power_w), self.downlink(self.scenario.base.max_power_w)
