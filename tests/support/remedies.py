"""Remedies applied as a user would apply them: from their words alone."""

import re

import pytest

import fedflight
from fedflight._files.overrides import parse_assignments


def refusal(scenario, **options):
    with pytest.raises(fedflight.Infeasible) as raised:
        fedflight.plan(scenario, **options)
    return raised.value


def applied(scenario, remedy):
    scenario = fedflight.load_scenario(scenario)
    return fedflight.load_scenario(scenario, _overrides(scenario, remedy))


def assert_each_gives_a_plan(scenario, remedies):
    for remedy in remedies:
        assert fedflight.check(fedflight.plan(applied(scenario, remedy), gap=1)).feasible, remedy


def keys_of(remedies):
    return {re.split(r" [<>]?= | at (?:least|most) ", remedy)[0] for remedy in remedies}


def _overrides(scenario, remedy):
    if moved := re.fullmatch(r"(.*) moved (\d+) m (east|west) and (\d+) m (north|south)", remedy):
        east, north = int(moved[2]) * (-1) ** (moved[3] == "west"), int(moved[4]) * (-1) ** (moved[5] == "south")
        places = {key: getattr(scenario.mission, key.removeprefix("mission.")) for key in moved[1].split(" and ")}
        return {key: {"x": place.x + east, "y": place.y + north} for key, place in places.items()}
    if remedy == "airspace without its fence":
        return {"airspace.fence": None}
    if dropped := re.fullmatch(r'airspace.no_fly without "(.*)"', remedy):
        return {"airspace.no_fly": [zone.to_document() for zone in scenario.airspace.no_fly if zone.id != dropped[1]]}
    if every := re.fullmatch(r"every (\w+) in (\w+) at (least|most) (.*)", remedy):
        return _at_every_site(scenario, *every.groups())
    return parse_assignments([re.sub(" [<>]?= ", "=", remedy)])


def _at_every_site(scenario, key, table_name, side, text):
    table = getattr(scenario, table_name)
    name = next(name for name, field in type(table).model_fields.items() if field.alias == key)
    overrides = parse_assignments(f"{table_name}.sites.{site}.{key}={text}" for site in table.ids)
    site = type(table.sites[0]).model_validate({"id": "any", "x": 0, "y": 0, key: next(iter(overrides.values()))})
    limit, sign = getattr(site, name), 1 if side == "least" else -1
    rows = zip(overrides.items(), table.each(name), strict=True)
    return dict(override for override, now in rows if now is not None and sign * now < sign * limit)
