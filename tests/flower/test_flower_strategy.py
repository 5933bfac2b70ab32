"""The strategy and the client app, joined by a grid in this process whose nodes can be made to misbehave."""

import os
import subprocess
import sys
from importlib.util import find_spec
from itertools import count

import numpy as np
import pytest

if find_spec("flwr") is None or find_spec("torch") is None:
    pytest.skip("the flower extra is absent", allow_module_level=True)

import fedflight
import fedflight.flower as flower  # Before Flower itself, whose telemetry it turns off.

# isort: split
import torch
from flwr.app import Array, Context, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from safetensors.torch import load_file
from support.flower_missions import assert_same_as_train, events_in, fleet_plan, flying_plan, save_waves
from support.training import readings, save_npz_folder

from fedflight._core.plugins import choices
from fedflight._training.record import read_record

# Only the wait for a device that never joins takes this long.
TIMEOUT_S = 0.01


class LoopGrid:
    """`meddle(round, device, reply)` gives the replies that arrive in place of a node's own."""

    def __init__(self, data_files, meddle=None, model=None):
        self.app, self.meddle = flower.client_app(model), meddle or (lambda index, device, reply: [reply])
        self.nodes, self.trained, self._ids = {}, [], count(100)
        for device, file in data_files.items():
            self.join(device=device, data=str(file))

    def join(self, **config):
        node = next(self._ids)
        self.nodes[node] = Context(1, node, config, RecordDict(), {})

    def get_node_ids(self):
        return list(self.nodes)

    def send_and_receive(self, messages, *, timeout):
        return [reply for message in messages for reply in self._answer(message)][::-1]

    def _answer(self, message):
        message.metadata.__dict__["_message_id"] = str(next(self._ids))
        context = self.nodes[message.metadata.dst_node_id]
        try:
            reply = self.app(message, context)
        except (fedflight.InputError, KeyError) as error:
            return [Message(Error(2, str(error)), reply_to=message)]
        if message.metadata.message_type != "train":
            return [reply]
        self.trained.append((int(message.metadata.group_id), context.node_config["device"], message))
        return self.meddle(*self.trained[-1][:2], reply)


@pytest.fixture(autouse=True)
def inside_a_run(monkeypatch):
    for name in ("_run_id", "_node_id", "_task_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return save_waves(tmp_path_factory.mktemp("waves"))


@pytest.fixture(scope="module")
def plan(data):
    return flying_plan(data)


@pytest.fixture(scope="module")
def files(plan, tmp_path_factory):
    return flower.split_data(plan, tmp_path_factory.mktemp("nodes"))


def fly(plan, folder, grid, **options):
    flower.PlanStrategy(plan, folder, **options).start(grid, timeout=TIMEOUT_S)
    return [(int(event["round"]), event["event"], event["device"]) for event in events_in(folder)]


def at(when, change):
    """A meddler that changes one reply alone."""
    return lambda index, device, reply: change(reply) if (index, device) == when else [reply]


@pytest.mark.parametrize("precision", [32, 4])
@pytest.mark.parametrize("algorithm", choices("fedflight._training.rules"))
def test_flower_matches_train_for_every_rule(tmp_path, data, algorithm, precision):
    settings = {
        "training.algorithm": algorithm,
        "training.upload_precision": precision,
        "training.split": "two-classes",
    }
    plan = (
        fleet_plan(data, settings)
        if algorithm == "multimodal"
        else flying_plan(data, 6, settings | {"learning.laps": 2})
    )
    assert fly(plan, tmp_path, LoopGrid(flower.split_data(plan, tmp_path / "data", seed=3)), seed=3) == []
    assert_same_as_train(tmp_path, plan, seed=3)


def test_flower_learns_a_quantity_with_a_node_that_lacks_a_modality(tmp_path):
    arrays = readings(train=300)
    arrays["train"]["far"][:100] = np.nan
    (tmp_path / "split.csv").write_text("device\n" + "north\n" * 100 + "middle\n" * 100 + "south\n" * 100)
    settings = {"training.task": "regression", "training.split": str(tmp_path / "split.csv")}
    plan = flying_plan(str(save_npz_folder(tmp_path / "readings", arrays)), overrides=settings)
    files = flower.split_data(plan, tmp_path / "data")
    np.savez(files["north"], y=arrays["train"]["y"][:100], near=arrays["train"]["near"][:100])
    assert fly(plan, tmp_path, LoopGrid(files)) == []
    assert_same_as_train(tmp_path, plan)


def test_flower_trains_the_users_own_model(tmp_path, plan, files):
    def linear(shape, classes):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(int(np.prod(shape)), classes))

    fly(plan, tmp_path, LoopGrid(files, model=linear), model=linear)
    assert_same_as_train(tmp_path, plan, model=linear)


def test_flower_keeps_a_running_variance_positive_at_two_bits_and_records_the_whole_mission(tmp_path, data, files):
    def normed(shape, classes):
        layers = torch.nn.BatchNorm1d(shape[0]), torch.nn.Flatten(), torch.nn.Linear(int(np.prod(shape)), classes)
        return torch.nn.Sequential(*layers)

    plan = flying_plan(data, overrides={"training.upload_precision": 2})
    assert fly(plan, tmp_path, LoopGrid(files, model=normed), model=normed) == []
    unrounded = fedflight.train(plan, model=normed, overrides={"training.upload_precision": 32}, controls=False)
    variance = load_file(tmp_path / "model.safetensors")["0.running_var"]
    torch.testing.assert_close(variance, unrounded.weights["0.running_var"])
    assert read_record(tmp_path).mission_energy_j == pytest.approx(plan.objective)


def test_flower_sends_the_probe_inputs_once_and_gives_a_node_its_own_modality_alone(tmp_path, data):
    plan = fleet_plan(data)
    grid = LoopGrid(flower.split_data(plan, tmp_path / "data"))
    fly(plan, tmp_path, grid)
    assert [index for index, _, message in grid.trained if "briefing" in message.content] == [0, 0, 0]
    with np.load(grid.nodes[102].node_config["data"]) as own:
        assert set(own) == {"y", "gyro"}


def with_bias(change):
    def meddle(reply):
        upload = reply.content["upload"]
        changed = change(upload.pop("head.bias").numpy())
        if changed is not None:
            upload["head.bias"] = changed if isinstance(changed, Array) else Array(changed)
        return [reply]

    return meddle


def as_device(name):
    def meddle(reply):
        reply.content["identity"]["device"] = name
        return [reply]

    return meddle


def without(record):
    def meddle(reply):
        del reply.content[record]
        return [reply]

    return meddle


def as_the_superlinks_error(reply):
    reply.metadata.__dict__["_src_node_id"] = 1
    return [Message(error=Error(3, "the node is unavailable"), metadata=reply.metadata)]


@pytest.mark.parametrize(
    ("change", "event", "detail"),
    [
        (with_bias(lambda bias: bias * np.nan), "refused", "NaN"),
        (with_bias(lambda bias: bias + np.inf), "refused", "infinity"),
        (with_bias(lambda bias: bias[:-1]), "refused", "shape (3,)"),
        (with_bias(lambda bias: bias.astype(np.float64)), "refused", "float64"),
        (with_bias(lambda bias: np.zeros(10**5)), "refused", "too many"),
        (with_bias(lambda bias: None), "refused", "lacks head.bias"),
        (with_bias(lambda bias: Array("float32", (4,), "numpy.ndarray", b"junk")), "refused", "cannot be read"),
        (as_device("stranger"), "refused", "stranger"),
        (as_device("south"), "refused", "south"),
        (without("upload"), "refused", "lacks"),
        (without("identity"), "refused", "does not name"),
        (lambda reply: [], "late", "no reply"),
        (as_the_superlinks_error, "lost", "unavailable"),
    ],
)
def test_flower_records_a_bad_reply_and_trains_as_if_it_were_lost(tmp_path, plan, files, change, event, detail):
    assert fly(plan, tmp_path, LoopGrid(files, at((1, "north"), change))) == [(1, event, "north")]
    assert detail in events_in(tmp_path)[0]["detail"]
    assert_same_as_train(tmp_path, plan, lost=[(1, 0)])
    assert read_record(tmp_path).lost_uploads == 1


def test_flower_counts_a_repeated_reply_once(tmp_path, plan, files):
    assert fly(plan, tmp_path, LoopGrid(files, at((1, "north"), lambda reply: [reply] * 2))) == [(1, "refused", "")]
    assert_same_as_train(tmp_path, plan)


def test_flower_refuses_strangers_and_doubles_and_sends_them_no_model(tmp_path, plan, files):
    grid = LoopGrid(files)
    grid.join(device="=stranger", data=str(files["north"]))
    grid.join(device="north", data=str(files["south"]))
    grid.join()
    events = fly(plan, tmp_path, grid)
    assert sorted(events) == [(0, "lost", ""), (0, "refused", "'=stranger"), (0, "refused", "north")]
    assert {message.metadata.dst_node_id for *_, message in grid.trained} == {100, 101, 102}
    assert_same_as_train(tmp_path, plan)


def test_flower_goes_on_without_a_device_that_never_joins(tmp_path, plan, files):
    events = fly(plan, tmp_path, LoopGrid({name: files[name] for name in ("north", "middle")}))
    assert events == [(index, "absent", "south") for index in (1, 2, 3, 5)]
    assert_same_as_train(tmp_path, plan, lost=[(index, 2) for index in (1, 2, 3, 5)])


def test_flower_takes_back_a_node_that_restarts_under_a_new_id(tmp_path, plan, files):
    def die_and_restart(reply):
        grid.join(device="north", data=str(files["north"]))
        return []

    grid = LoopGrid(files, at((1, "north"), die_and_restart))
    assert fly(plan, tmp_path, grid) == [(1, "late", "north")]
    assert [m.metadata.dst_node_id == 100 for _, name, m in grid.trained if name == "north"] == [
        True,
        True,
        False,
        False,
    ]


def test_flower_reports_a_nodes_unusable_data(tmp_path, plan, files):
    np.savez(tmp_path / "short", y=[0, 1], acc=np.zeros((2, 2, 16)), gyro=np.zeros((2, 2, 16)))
    assert (0, "lost", "north") in fly(plan, tmp_path, LoopGrid(files | {"north": tmp_path / "short.npz"}))
    assert "(2, 16), and (2, 32) on the server" in events_in(tmp_path)[0]["detail"]


def test_flower_skips_a_round_with_too_few_uploads(tmp_path, plan, files):
    grid = LoopGrid(files, lambda index, device, reply: [reply] * (device != "north" or index > 1))
    events = fly(plan, tmp_path, grid, min_replies=2)
    assert events == [(0, "late", "north"), (0, "round skipped", ""), (1, "late", "north")]
    assert_same_as_train(tmp_path, plan, lost=[(0, 0), (0, 1), (1, 0)])


def test_flower_skips_a_round_that_would_ruin_the_model(tmp_path, plan, files):
    runaway = with_bias(lambda bias: np.float32([1e30, 0, 0, 0]))
    assert fly(plan, tmp_path, LoopGrid(files, at((2, "south"), runaway))) == [(2, "round skipped", "")]
    assert_same_as_train(tmp_path, plan, lost=[(2, 1), (2, 2)])


def test_flower_with_no_nodes_says_so_and_uses_up_no_round(tmp_path, plan):
    with pytest.raises(fedflight.FedflightError, match="No node named a device"):
        fly(plan, tmp_path, LoopGrid({}))
    assert not list(tmp_path.glob("*.safetensors"))


def test_flower_resumes_after_the_last_finished_round(tmp_path, data):
    plan = flying_plan(data, overrides={"training.algorithm": "latest-update"})
    files = flower.split_data(plan, tmp_path / "data")

    def lose_one_then_crash(index, device, reply):
        if index == 3:
            raise KeyboardInterrupt
        return [reply] * ((index, device) != (1, "north"))

    with pytest.raises(KeyboardInterrupt):
        fly(plan, tmp_path, LoopGrid(files, lose_one_then_crash))
    grid = LoopGrid(files)
    assert fly(plan, tmp_path, grid) == [(1, "late", "north")]
    assert {index for index, *_ in grid.trained} == {3, 4, 5}
    assert_same_as_train(tmp_path, plan, lost=[(1, 0)])
    assert fly(plan, tmp_path, LoopGrid({})) == [(1, "late", "north")]


def test_flower_keeps_a_checkpoint_that_is_not_this_missions(tmp_path, plan, files):
    fly(plan, tmp_path, LoopGrid(files))
    with pytest.raises(fedflight.InputError, match="another plan, seed, model or data"):
        flower.PlanStrategy(plan, tmp_path, seed=1)
    (tmp_path / "server.safetensors").write_bytes(b"cut short")
    with pytest.raises(fedflight.InputError, match="damaged"):
        flower.PlanStrategy(plan, tmp_path)


def test_flower_server_app_asks_for_absolute_paths():
    context = Context(1, 1, {}, RecordDict(), {"plan": "plan.json", "output": ""})
    with pytest.raises(fedflight.InputError, match="plan needs an absolute path"):
        flower.server_app()(LoopGrid({}), context)


def test_flower_is_imported_with_telemetry_off_and_a_roll_call_needs_no_torch():
    script = (
        "import sys, fedflight.flower; fedflight.flower.client_app(); from flwr.supercore import telemetry;"
        "print(telemetry.FLWR_TELEMETRY_ENABLED, 'torch' in sys.modules)"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    printed = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == ["0", "False"]
