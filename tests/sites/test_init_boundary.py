import numpy as np
import pytest
import shapely
from support.site_files import saved

import fedflight

KINDS = ("flying-server", "fleet")
SITES = "x,y\n30,20\n150,25\n270,20\n390,30\n"
# The usual home, 40 m south of the sites, is outside each.
BOUNDARIES = {
    "a field": [(0, 0), (420, 0), (420, 300), (0, 300)],
    "a strip too narrow for pads from north to south": [(0, 0), (420, 0), (420, 45), (0, 45)],
}


def init(folder, kind, corners, output="new/s.toml", **options):
    boundary = saved(folder / "farm's edge.csv", "x,y\n" + "\n".join(f"{x},{y}" for x, y in corners))
    return fedflight.init(kind, folder / output, saved(folder / "sites.csv", SITES), boundary=boundary, **options)


@pytest.mark.parametrize("shape", BOUNDARIES)
@pytest.mark.parametrize("kind", KINDS)
def test_home_and_pads_stand_inside_the_boundary(tmp_path, caplog, kind, shape):
    scenario = init(tmp_path, kind, BOUNDARIES[shape])
    assert scenario == fedflight.load_scenario(tmp_path / "new" / "s.toml")
    assert 'fence_file = "../farm\'s edge.csv"' in (tmp_path / "new" / "s.toml").read_text()
    homes = [scenario.base, *scenario.uavs.sites] if kind == "fleet" else [scenario.mission.start]
    room = shapely.Polygon(BOUNDARIES[shape]).buffer(-scenario.airspace.margin_m)
    assert scenario.airspace.margin_m > 0
    assert shapely.contains_xy(room, *np.array([home.position_m for home in homes]).T).all()
    assert "needs changes" not in caplog.text and fedflight.plan(scenario, gap=1).feasible


def test_a_target_outside_the_boundary_draws_a_warning(tmp_path, caplog):
    init(tmp_path, "fleet", [(0, 0), (300, 0), (300, 300), (0, 300)])
    assert "Inside its boundary" in caplog.text and "needs a target of its own" in caplog.text


def test_refusals_write_nothing(tmp_path):
    with pytest.raises(fedflight.InputError, match="no room 6 m inside this boundary for a home"):
        init(tmp_path, "flying-server", [(0, 0), (420, 0), (420, 10), (0, 10)])
    with pytest.raises(fedflight.InputError, match="needs the sites"):
        fedflight.init("fleet", tmp_path / "new" / "s.toml", boundary=tmp_path / "sites.csv")
    with pytest.raises(fedflight.InputError, match="this is the boundary"):
        init(tmp_path, "fleet", BOUNDARIES["a field"], "farm's edge.csv", force=True)
    assert not (tmp_path / "new" / "s.toml").exists()


def test_cook_farm_plans_and_exports_on_its_raster_inside_its_boundary(cli, shared, tmp_path):
    sites, boundary = (shared / "data" / "sites" / f"cook_farm_{name}.geojson" for name in ("points", "boundary"))
    terrain, path = shared / "data" / "terrain" / "cook_10m.tif", tmp_path / "s.toml"
    assert (
        cli("init", "flying-server", "-o", path, "--sites", sites, "--boundary", boundary, "--terrain", terrain)[0] == 0
    )
    fedflight.export(fedflight.plan(path, gap=1), tmp_path / "mission.plan")
    scenario = fedflight.load_scenario(path)
    assert scenario.terrain and scenario.airspace.fence
    assert fedflight.check(tmp_path / "mission.plan", scenario).feasible
