"""A real SuperLink and real SuperNodes, all on the loopback interface."""

import runpy
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

if find_spec("flwr") is None or find_spec("torch") is None:
    pytest.skip("the flower extra is absent", allow_module_level=True)

from support.flower_missions import EXAMPLE, assert_same_as_train, events_in, fleet_plan, save_waves
from support.processes import Family

from fedflight.flower import split_data

# Every message starts a process that imports torch, which takes long on a crowded machine.
MISSION_PATIENCE_S = 900


def start_example(folder):
    with (folder / "log.txt").open("w") as log:
        return subprocess.Popen([sys.executable, EXAMPLE / "run_locally.py", "-o", folder], stdout=log, stderr=log)


def test_flower_example_matches_train_for_a_flying_server(tmp_path):
    with start_example(tmp_path) as example, Family(example.pid) as family:
        family.watch_until(lambda: example.poll() is not None, "the example", MISSION_PATIENCE_S)
        assert example.returncode == 0, (tmp_path / "log.txt").read_text()
        family.assert_kept_to_loopback_and_gone()
    assert len(list(tmp_path.glob("flower/node-*"))) == 3
    assert events_in(tmp_path) == []
    assert_same_as_train(tmp_path, tmp_path / "plan.json")


def test_flower_example_ends_every_process_on_ctrl_c(tmp_path):
    with start_example(tmp_path) as example, Family(example.pid) as family:
        # By then the SuperLink has started its detached helper, and the nodes are starting theirs.
        family.watch_until(lambda: len(family.alive()) >= 9 or example.poll() is not None, "Flower's helpers")
        example.send_signal(signal.SIGINT)
        family.watch_until(lambda: example.poll() is not None, "the example")
        assert example.returncode == 130, (tmp_path / "log.txt").read_text()
        family.assert_kept_to_loopback_and_gone()


def test_flower_matches_train_for_a_multimodal_fleet_and_outlives_a_killed_node(tmp_path):
    plan = fleet_plan(save_waves(tmp_path / "waves"))
    plan.save(tmp_path / "plan.json")
    whole, wounded = tmp_path / "whole", tmp_path / "wounded"
    config = {"plan": str(tmp_path / "plan.json"), "timeout": "4 min"}

    with runpy.run_path(str(EXAMPLE / "local_federation.py"))["LocalFederation"](tmp_path) as federation:
        federation.start(split_data(plan, tmp_path / "data"))
        family = Family(*(program.pid for program in federation.programs.values()))

        def watch(run, file):
            def is_there_or_never_will_be():
                family.look()
                return file.exists() or run.poll() is not None

            federation.wait_until(is_there_or_never_will_be, MISSION_PATIENCE_S)
            assert file.exists(), [log.read_text() for log in tmp_path.glob("run-*/log.txt")]

        watch(federation.submit(config | {"output": str(whole)}), whole / "training.json")
        second = federation.submit(config | {"output": str(wounded)})
        watch(second, wounded / "server.safetensors")
        federation.programs["node-2"].kill()
        watch(second, wounded / "training.json")
    with family:
        family.assert_kept_to_loopback_and_gone()

    assert events_in(whole) == []
    assert_same_as_train(whole, plan)
    assert [(event["round"], event["device"]) for event in events_in(wounded)] == [("1", "u2")]
    assert_same_as_train(wounded, plan, lost=[(1, 1)])
