import json
import os
import subprocess
import sys

import pytest
from support import CASES
from support.small_mission import GROUPS, TEXT, by_hand, small_decisions, small_result, small_scenario

import fedflight


def test_an_own_method_is_checked_and_bounded():
    result = fedflight.plan(small_scenario(), by_hand)
    assert result.method == "support.small_mission:by_hand"
    assert 0 < result.lower_bound <= result.objective == small_result().objective


def test_an_own_method_cannot_certify_itself():
    def boastful(scenario, search):
        search.prove(search.offer(small_decisions(scenario)).objective, "trust me")

    claimed, honest = (fedflight.plan(small_scenario(), method) for method in (boastful, by_hand))
    assert (claimed.bound, claimed.lower_bound) == (honest.bound, honest.lower_bound)


def test_an_interrupt_keeps_the_best_checked_plan():
    def interrupted(scenario, search):
        search.offer(fedflight.complete(scenario, [[100, 90], [200, 0], [300, 0]], GROUPS))
        search.offer(small_decisions(scenario))
        search.offer(small_decisions(scenario) | {"hover_s": [0, 0, 0]})
        raise KeyboardInterrupt

    seen = []
    result = fedflight.plan(small_scenario(), interrupted, on_progress=lambda state: seen.append(state.objective))
    assert (result.stop_reason, result.objective) == ("interrupted", small_result().objective)
    assert seen[0] > seen[1] == result.objective
    assert 0 < result.lower_bound <= result.objective


def test_a_method_that_breaks_a_limit_comes_back_marked():
    result = fedflight.plan(small_scenario(), lambda scenario, _: small_decisions(scenario) | {"hover_s": [2, 1, 2]})
    assert (result.feasible, result.gap) == (False, None)
    assert "infeasible" in result._repr_html_()


def test_none_found_and_none_exists_are_different_exits(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "s.toml").write_text(TEXT)
    (tmp_path / "gives_up.py").write_text("def solve(scenario, search):\n    print('thinking')\n")
    status, out, err = cli("plan", "s.toml", "-o", "p.json", "--method", "gives_up:solve", "--json")
    assert (status, json.loads(out)["exit_status"], "may still exist" in err) == (1, 1, True)
    status, out, _ = cli("plan", CASES / "infeasible" / "lone-device.toml", "-o", "p.json", "--json")
    assert (status, "d7" in json.loads(out)["cause"]) == (3, True)
    assert not (tmp_path / "p.json").exists()


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--method", "fsat", "Did you mean fast?"),
        ("--method", "t-opt", "serves a fleet on the link clock"),
        ("--method", "nowhere:f", "cannot be loaded"),
        ("--gap", "5", "write 0.01 for 1%"),
        ("--gap", "nan", "write 0.01 for 1%"),
        ("--seed", "x", "--seed"),
        ("--time-limit", "0", "above zero"),
    ],
)
def test_bad_options_exit_2(cli, tmp_path, flag, value, message):
    (tmp_path / "s.toml").write_text(TEXT)
    status, _, err = cli("plan", tmp_path / "s.toml", "-o", tmp_path / "p.json", flag, value)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (["check", "p.json"], {"numba", "scipy", "cvxpy", "matplotlib"}),
        (["plan", "s.toml", "-o", "q.json", "--gap", "1"], {"torch", "dask", "flwr", "cvxpy", "matplotlib"}),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, arguments, absent):
    (tmp_path / "s.toml").write_text(TEXT)
    small_result().save(tmp_path / "p.json")
    code = f"import sys; from fedflight._cli.main import main; assert not main({arguments}); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not absent & set(run.stdout.splitlines()[-1].split())


def test_an_id_is_printed_on_a_terminal_that_lacks_its_letters(tmp_path):
    small_result({"devices.sites.a.id": "\u00e4"}).save(tmp_path / "p.json")
    code = "from fedflight._cli.main import main; main(['check', 'p.json', '--set', 'devices.max_power=1 uW'])"
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=ascii_only, capture_output=True, check=True)
    assert rb"\xe4, uplink power" in run.stdout
