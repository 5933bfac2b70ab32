import math

import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedflight._core import units

PINT_NAMES = {"b": "bit", "B": "byte", "kn": "knot", "kt": "knot", "m2": "m^2", "cm2": "cm^2", "kg/m3": "kg/m^3"}


@pytest.fixture(scope="module")
def registry():
    return pint.UnitRegistry()


@pytest.mark.parametrize(
    "dimension",
    [units.LENGTH, units.AREA, units.DENSITY, units.SPEED, units.TIME, units.FREQUENCY, units.POWER, units.ENERGY],
)
def test_scales_agree_with_pint(registry, dimension):
    for unit in dimension.scales:
        expected = registry.Quantity(3, PINT_NAMES.get(unit, unit)).to(PINT_NAMES.get(dimension.si, dimension.si))
        assert units.parse_quantity(f"3 {unit}", dimension) == pytest.approx(expected.magnitude, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "dimension", "si"),
    [
        ("30 dBm", units.POWER, 1.0),
        ("\N{MINUS SIGN}80\N{NO-BREAK SPACE}dbm", units.POWER, 1e-11),
        ("-174 dBm/Hz", units.POWER_DENSITY, 10**-20.4),
        ("2,4 ghz", units.FREQUENCY, 2.4e9),
        ("50 Mb", units.DATA, 5e7),
        ("6MB", units.DATA, 4.8e7),
        ("20 \N{MICRO SIGN}s", units.TIME, 2e-5),
        ("0.5 m\N{SUPERSCRIPT TWO}", units.AREA, 0.5),
        ("-40 dB", units.GAIN, 1e-4),
        (2, units.GAIN, 2.0),
    ],
)
def test_values_as_people_type_them(text, dimension, si):
    assert units.parse_quantity(text, dimension) == pytest.approx(si, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "dimension", "cause"),
    [
        (-80, units.POWER, 'has no unit. Write "-80 dBm"'),
        ("25 dB", units.POWER, "ambiguous"),
        ("5 mb", units.DATA, "ambiguous"),
        ("5 MW", units.POWER, "ambiguous"),
        ("1,500 m", units.LENGTH, "could mean 1500 or 1.500"),
        ("1.500,5 m", units.LENGTH, "cannot be read"),
        ("3 s", units.LENGTH, "unit of time"),
        ("3 furlongs", units.LENGTH, "unknown unit"),
        ("nan m", units.LENGTH, "not a finite number"),
        ("inf m", units.LENGTH, "not a finite number"),
        ("1e999 m", units.LENGTH, "too large"),
        ("9999 dBm", units.POWER, "too large"),
    ],
)
def test_refusals_name_the_cause(text, dimension, cause):
    with pytest.raises(ValueError, match=cause):
        units.parse_quantity(text, dimension)


@given(st.floats(1e-30, 1e18), st.sampled_from(units.DIMENSIONS))
def test_stored_values_come_back_exactly(si, dimension):
    assert units.parse_quantity(units.exact_quantity(si, dimension), dimension) == si


@given(st.text("0123456789.,+-eE dBmMW/Hzs\n") | st.text(), st.sampled_from(units.DIMENSIONS))
def test_any_text_gives_a_finite_number_or_a_remedy(text, dimension):
    try:
        assert math.isfinite(units.parse_quantity(text, dimension))
    except ValueError as error:
        assert "Write" in str(error) or "Use" in str(error)


def test_short_forms():
    assert units.format_quantity(8_065_000, units.DATA) == "8.065 Mb"
    assert units.format_quantity(0.0132, units.POWER) == "13.2 mW"
    assert units.format_quantity(0, units.ENERGY) == "0 J"
