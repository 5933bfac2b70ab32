import math

import numpy as np
import pytest
from scipy import stats

from fedflight import InputError
from fedflight._core.units import to_db
from fedflight._physics.fading import Fading, outage_floor, shadow_numbers, shared_band_outage, shared_band_snr
from fedflight._physics.link import Link
from fedflight._physics.radio import RadioTable

CHANNELS = [
    "free-space",
    {"model": "log-distance", "exponent": 3.1, "reference_distance": "10 m", "reference_loss": "62 dB"},
    {"model": "al-hourani", "environment": "urban"},
]


def radio(channel="free-space", **keys):
    return RadioTable.from_document({"carrier": "2 GHz", "noise": "-80 dBm", "channel": channel, **keys})


@pytest.mark.parametrize(
    ("environment", "line_of_sight", "loss_db", "best_elevation"),
    [
        ("suburban", 0.9996, 85.57, 20.34),
        ("urban", 0.6106, 93.86, 42.44),
        ("dense-urban", 0.2894, 102.26, 54.62),
        ("high-rise", 0.0336, 118.39, 75.52),
    ],
)
def test_al_hourani_gives_its_published_figures(environment, line_of_sight, loss_db, best_elevation):
    link = radio({"model": "al-hourani", "environment": environment})
    assert link.channel.line_of_sight(200, 100) == pytest.approx(line_of_sight, abs=5e-5)
    assert to_db(Link(link, 100).loss(200)) == pytest.approx(loss_db, abs=0.006)
    elevations = np.arange(1, 89, 0.01)
    loss_at_one_metre_of_ground = Link(link, np.tan(np.radians(elevations))).loss(1)
    assert elevations[np.argmin(loss_at_one_metre_of_ground)] == pytest.approx(best_elevation, abs=0.011)


def test_free_space_and_log_distance_in_decibels():
    assert to_db(Link(radio(), 40).loss(30)) == pytest.approx(20 * math.log10(4 * math.pi * 2e9 * 50 / 299_792_458))
    assert to_db(Link(radio(CHANNELS[1]), 80).loss(60)) == pytest.approx(62 + 31)


@pytest.mark.parametrize("channel", CHANNELS)
def test_loss_grows_with_distance_and_reach_inverts_it(channel):
    link, ground_m = Link(radio(channel), 80), np.linspace(1, 5000, 200)
    loss = link.loss(ground_m)
    assert (np.diff(loss) > 0).all()
    assert link.reach_m(loss) == pytest.approx(ground_m)
    assert link.reach_m(0.99 * link.loss(0)) == -math.inf


def test_noise_as_a_density_grows_with_the_band():
    assert radio(noise="-174 dBm/Hz").noise.power_w(1e6) == pytest.approx(10 ** (-114 / 10) / 1e3, rel=1e-9, abs=0)
    assert radio().noise.power_w(1e6) == pytest.approx(1e-11, rel=1e-9, abs=0)


def test_the_snr_gap_costs_its_decibels():
    assert radio(snr_gap="10 dB").rate_bps(1e6, 30) == pytest.approx(2e6)
    assert radio(snr_gap="10 dB").sinr_for(2) == pytest.approx(30)


@pytest.mark.parametrize(
    ("k_factor", "margins_db"),
    [
        (0, [9.77, 19.98, 30.0]),
        ("0 dB", [8.64, 18.67, 28.67]),
        ("5 dB", [5.67, 13.28, 22.57]),
        ("10 dB", [3.0, 6.18, 9.52]),
        ("15 dB", [1.57, 3.03, 4.27]),
        ("20 dB", [0.84, 1.58, 2.15]),
    ],
)
def test_rician_margins_by_two_routes(k_factor, margins_db):
    for outage, margin_db in zip([0.1, 0.01, 0.001], margins_db, strict=True):
        fading = Fading.from_document({"k_factor": k_factor, "outage": outage})
        assert to_db(fading.margin()) == pytest.approx(margin_db, abs=0.006)
        assert shared_band_snr(1, sinr=1, fading=fading) == pytest.approx(fading.margin())


@pytest.mark.parametrize(("shadowing_db", "margin_db"), [(0, 6.18), (2, 7.62), (4, 11.08), (6, 15.26), (8, 19.67)])
def test_shadowed_margins_by_two_routes(shadowing_db, margin_db):
    fading = Fading.from_document({"k_factor": "10 dB", "shadowing": f"{shadowing_db} dB", "outage": 0.01})
    assert to_db(fading.margin()) == pytest.approx(margin_db, abs=0.006)
    assert shared_band_snr(1, sinr=1, fading=fading) == pytest.approx(fading.margin(), rel=1e-9)


@pytest.mark.parametrize("k_factor", [0, 10, 100, 1000])
@pytest.mark.parametrize("shadowing_db", [0.3, 3, 8])
@pytest.mark.parametrize("outage", [0.3, 0.01, 1e-5])
def test_a_margin_gives_its_outage_by_a_fine_integral(k_factor, shadowing_db, outage):
    fading = Fading.from_document({"k_factor": k_factor, "shadowing": f"{shadowing_db} dB", "outage": outage})
    z = np.linspace(-8, 8, 4001)
    deepest = 10 ** (-shadowing_db * z / 10) / fading.margin()
    integral = stats.norm.pdf(z) @ stats.ncx2.cdf(2 * (k_factor + 1) * deepest, 2, 2 * k_factor) * (z[1] - z[0])
    assert integral == pytest.approx(outage, rel=0.002 if k_factor <= 100 else 0.15)


def test_shadowing_is_stored_as_typed_and_only_if_set():
    assert Fading.from_document({"k_factor": 0}).to_document() == {"k_factor": "0"}
    fading = Fading.from_document({"k_factor": 0, "shadowing": "5,2dB"})
    assert fading.to_document()["shadowing"] == "5.2 dB" and Fading.from_document(fading.to_document()) == fading


@pytest.mark.parametrize("shadowing", [6, "6", "-6 dB", "60 dB", "6 dBm", True])
def test_shadowing_must_be_in_decibels(shadowing):
    with pytest.raises(InputError, match=r'shadowing = .* Write it like "6 dB"'):
        Fading.from_document({"k_factor": 0, "shadowing": shadowing})


@pytest.mark.parametrize("shadowing", [None, "1 dB", "6 dB"])
def test_outage_among_unequal_interferers_matches_sampling(shadowing):
    fading = Fading.from_document({"k_factor": "7 dB", "shadowing": shadowing})
    snr, rng, shape = np.array([3.0, 5.0, 5.0, 9.0]), np.random.default_rng(0), (400_000, 4)
    received = snr * fading.sample(rng, shape) * fading.sample_shadows(rng, shape)
    sampled = (received / (received.sum(axis=1, keepdims=True) - received + 1) < 0.15).mean(axis=0)
    assert shared_band_outage(snr, sinr=0.15, fading=fading) == pytest.approx(sampled, abs=0.002)


def test_no_power_gets_under_the_floor():
    fading = Fading.from_document({"k_factor": 10, "outage": 0.01})
    floors = [outage_floor(uploaders, sinr=0.2, fading=fading) for uploaders in (2, 3, 4)]
    assert floors == pytest.approx([0.009, 0.063, 0.18], rel=0.04)
    assert shared_band_snr(2, sinr=0.2, fading=fading) < math.inf
    assert shared_band_snr(3, sinr=0.2, fading=fading) == math.inf


def test_a_client_keeps_its_shadow_near_a_place_and_shares_it_with_no_other():
    at_m = np.array([(0, 0), (300, 0), (3, 4), (0, 0), (300, 0.01)])
    assert shadow_numbers(np.array([0, 0, 0, 1, 0]), at_m).tolist() == [0, 1, 0, 2, 1]
