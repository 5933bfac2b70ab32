"""The command and the function, from end to end on cheap figures."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import fedflight
from fedflight._core import errors
from fedflight._studies.reproduce import runs
from fedflight._studies.reproduce.study import PAPERS

QUICK = ("--quick", "--workers", 0)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route to the host.")

    monkeypatch.setattr("pooch.retrieve", refuse)


@pytest.fixture
def small_fleet(monkeypatch):
    """A quick run has three UAVs, so that t-opt takes a second."""
    paper = PAPERS["latency"]
    scenario = paper.scenario(quick=True)
    sites = {"uavs.sites": scenario["uavs"]["sites"][:3], "targets.sites": scenario["targets"]["sites"][:4]}
    monkeypatch.setitem(PAPERS, "latency", replace(paper, quick_changes=paper.quick_changes | sites))


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_command_writes_figures_data_claims_and_a_page(cli, tmp_path, small_fleet):
    command = "reproduce", "latency", "-o", tmp_path, "--figure", "5", "--figure", "Fig. 11", *QUICK
    status, out, _ = cli(*command, "--json")

    summary, claims = json.loads(out), rows_of(tmp_path / "claims.csv")
    assert (status, summary["figures"], summary["ran"]) == (0, ["fig5", "fig11"], 6)
    assert sum(summary["verdicts"].values()) == len(claims)
    assert {(claim["figure"], claim["effort"]) for claim in claims} == {(n, "quick") for n in ("", "fig5", "fig11")}
    assert (tmp_path / "fig5.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "fig11.png").read_bytes().startswith(b"\x89PNG")

    last_s = {row["method"]: float(row["latency_s"]) for row in rows_of(tmp_path / "fig5.csv")}
    assert last_s["lower bound"] <= last_s["fast"] <= last_s["t-opt"] < last_s["bs-ra"]
    (saving,) = (claim for claim in claims if "than BS-RA" in claim["claim"])
    assert saving["measured"] == f"{1 - last_s['t-opt'] / last_s['bs-ra']:.1%} less"
    assert next(claim["verdict"] for claim in claims if claim["figure"] == "fig11") == "holds"

    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 2
    assert "This is a quick run" in page and "Fig. 5: Latency by iteration (quick run)" in page

    status, out, err = cli(*command, "--data", "watch")
    assert (status, "0 ran now, and 6 were already stored" in out, "was not used" in err) == (0, True, True)


def test_a_stopped_run_resumes_on_the_users_data(tmp_path):
    def stop(done, *_):
        if done == 2:
            raise KeyboardInterrupt

    rng = np.random.default_rng(0)
    data = tmp_path / "<b>mine"
    data.mkdir()
    for part in ("train", "test"):
        y = np.arange(200) % 4
        np.savez(data / f"{part}.npz", y=y, acc=np.eye(4)[y] * 5 + rng.normal(size=(200, 4)), gyro=rng.random((200, 4)))
    options = {"quick": True, "data": data, "figures": "3a", "workers": 0}

    with pytest.raises(KeyboardInterrupt):
        fedflight.reproduce("latency", tmp_path / "out", on_progress=stop, **options)
    result = fedflight.reproduce("latency", tmp_path / "out", **options)

    assert (result.ran, result.reused, result.data) == (12, 2, "<b>mine")
    rows = [row for row in rows_of(result.folder / "fig3a.csv") if row["probe"] == "large probe set"]
    last = {row["series"]: float(row["accuracy"]) for row in rows}
    assert last["multimodal"] > 0.8 > 0.5 > last["gyroscope"]
    for html in (result._repr_html_(), (result.folder / "report.html").read_text()):
        assert "<svg" in html and "&lt;b&gt;mine" in html and "<b>mine" not in html


def test_a_failed_run_writes_nothing_and_is_tried_again(cli, tmp_path, monkeypatch, small_fleet):
    command = "reproduce", "latency", "-o", tmp_path, "--figure", "11", *QUICK
    with monkeypatch.context() as patch:
        patch.setattr(runs, "_plan", lambda *_: 1 / 0)
        status, _, err = cli(*command)

    assert (status, "fig11 cannot be drawn" in err, "ZeroDivisionError" in err) == (1, True, True)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert cli(*command)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["latancy"], "Did you mean latency?"),
        (["energy", "--figure", "6"], 'no figure "6". Use one of: 3, 4, 5.'),
        (["latency", "--figure", ""], 'no figure ""'),
        (["latency"], "--data watch is bundled"),
        (["latency", "--data", "nowhere"], '--data = "nowhere" is no file or folder'),
        (["energy", "--workers", "-1"], "workers = -1"),
    ],
)
def test_bad_input_is_refused_before_any_run(cli, tmp_path, arguments, words):
    status, _, err = cli("reproduce", *arguments, "-o", tmp_path / "out")

    assert (status, words in err) == (2, True), err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("samples", "sensors", "words"), [(12, ["acc", "gyro"], "too little"), (200, ["acc"], "gyro")])
def test_data_that_cannot_serve_is_refused_before_any_run(tmp_path, samples, sensors, words):
    part = {"y": np.arange(samples) % 4} | {name: np.ones((samples, 3)) for name in sensors}

    with pytest.raises(fedflight.InputError, match=words):
        fedflight.reproduce("latency", tmp_path / "out", data={"train": part, "test": part})
    assert not (tmp_path / "out").exists()


def test_without_torch_the_remedy_comes_first(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None if module == "torch" else object())

    status, _, err = cli("reproduce", "latency", "-o", tmp_path, "--data", "watch")

    assert (status, 'pip install ".[train]"' in err, "--figure 5" in err) == (2, True, True)


def test_an_output_that_is_a_file_is_left_alone(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")

    assert cli("reproduce", "energy", "-o", tmp_path / "notes")[0] == 2
    assert (tmp_path / "notes").read_text() == "mine"
