"""What the flying server's two links need at the receiver. Times a path loss, that is a transmit power."""

import math
from functools import lru_cache

from fedflight._core.slack import LENIENCE, OUTAGE_ERROR
from fedflight._flying_server.scenario import Radio
from fedflight._physics.fading import shared_band_snr


def uplink_airtime_s(radio: Radio, uploaders: int) -> float:
    """How long each uploader transmits."""
    return radio.upload_time_s / (uploaders if radio.access == "tdma" else 1)


def uplink_sinr(radio: Radio, uploaders: int, bits: float) -> float:
    """The SINR that carries `bits` in one device's share of the upload, against the noise of the whole band.

    On FDMA a device hears only its share of the noise, which is counted in its favour here. `min_sinr` is not
    scaled so: it is the receiver's sensitivity, and a larger group therefore never reaches farther.
    """
    shares = 1 if radio.access == "shared" else uploaders
    sinr = float(radio.sinr_for(bits * shares / (radio.upload_time_s * radio.bandwidth_hz)))
    return max(sinr / (shares if radio.access == "fdma" else 1), radio.min_sinr or 0.0)


@lru_cache(maxsize=65536)
def uplink_need_w(radio: Radio, uploaders: int, bits: float) -> float:
    """The least mean received power at which `uploaders` devices all send `bits`. It grows with both.

    On a shared band with no fading it is sinr * noise / (1 - sinr * (m - 1)), and infinite when no power serves.
    """
    sinr, noise_w = uplink_sinr(radio, uploaders, bits), radio.noise.power_w(radio.bandwidth_hz)
    if radio.access != "shared" or uploaders == 1 or math.isinf(sinr):
        return sinr * noise_w * radio.fade_margin()
    if radio.fading and radio.outage:
        return noise_w * shared_band_snr(uploaders, sinr=sinr, fading=radio.fading)
    headroom = 1 - sinr * (uploaders - 1)
    return sinr * noise_w / headroom if headroom > 0 else math.inf


def as_checked(radio: Radio) -> Radio:
    """The radio with the largest outage that `check` forgives. Near its floor, that saves much power."""
    if not (radio.access == "shared" and radio.fading and radio.outage):
        return radio
    fading = radio.fading.model_copy(update={"outage": radio.outage * LENIENCE + 2 * OUTAGE_ERROR})
    return radio.model_copy(update={"fading": fading})


@lru_cache(maxsize=65536)
def broadcast_need_w(radio: Radio, bits: float) -> float:
    """The least mean received power at which a device gets `bits` in the broadcast time. Nothing needs nothing."""
    if not bits:
        return 0.0
    sinr = max(float(radio.sinr_for(bits / (radio.broadcast_time_s * radio.bandwidth_hz))), radio.min_sinr or 0.0)
    return sinr * radio.noise.power_w(radio.bandwidth_hz) * radio.fade_margin()
