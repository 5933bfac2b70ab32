"""Every source of data, every split, and the faults that are refused before training starts."""

import hashlib
import io
import pickle
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from support.training import dataset_of, save_npz_folder, waves

from fedflight import InputError
from fedflight._core.training_settings import TrainingSettings
from fedflight._training.data import uci_har
from fedflight._training.data.features import feature_count, features_of
from fedflight._training.data.sources import load_dataset
from fedflight._training.data.splits import deal, probe_rows


def load(source, modalities=(None,), **settings):
    return load_dataset(TrainingSettings(data=str(source), **settings), modalities)


def test_watch_is_bundled_and_tests_on_other_subjects():
    data = load("Watch")
    assert data.train.shapes == {"acc": (3, 128), "gyro": (3, 128)}
    assert len(data.class_names) == 7
    assert (set(data.train.subjects), set(data.test.subjects)) == (set(range(1, 8)), {8, 9, 10})
    assert np.median(np.linalg.norm(data.train.inputs["acc"], axis=1)) == pytest.approx(1, abs=0.15)


def test_a_folder_of_npz_ignores_other_one_dimensional_arrays(tmp_path):
    arrays = waves()
    arrays["train"]["start"] = np.arange(5)
    data = load(save_npz_folder(tmp_path, arrays))
    assert list(data.train.inputs) == ["acc", "gyro"]
    np.testing.assert_allclose(data.test.inputs["gyro"], arrays["test"]["gyro"], rtol=1e-6)
    assert list(load(tmp_path, ["gyro", "gyro"]).train.inputs) == ["gyro"]


@pytest.mark.parametrize(
    ("part", "name", "spoil", "message"),
    [
        ("train", "acc", lambda a: a[1:], "acc has 359 rows and y has 360"),
        ("train", "subject", lambda a: a[1:], "subject has 359 rows"),
        ("test", "acc", lambda a: a[..., 1:], r"shape \(2, 31\)"),
        ("train", "gyro", lambda a: np.where(a == a[5, 0, 0], np.nan, a), "NaN.*sample 5"),
        ("test", "gyro", lambda a: a * 1e300, "past 1e"),
        ("test", "y", lambda a: a + 1, "no training sample has the label 4"),
        ("train", "y", lambda a: a + 0.5, "not a class"),
        ("train", "y", lambda a: a * np.nan, "NaN"),
        ("train", "y", lambda a: a * 0, "1 distinct label"),
        ("train", "y", lambda a: np.eye(4)[a], "one value for each sample"),
        ("train", "acc", lambda a: a.astype(str), "other things than numbers"),
        ("train", "acc", lambda a: a.astype(object), "cannot read it"),
        ("test", "gyro", lambda a: a[:, 0, 0], 'no array holds the modality "gyro"'),
    ],
)
def test_bad_arrays_are_refused(tmp_path, part, name, spoil, message):
    arrays = waves()
    arrays[part][name] = spoil(arrays[part][name])
    with pytest.raises(InputError, match=message):
        load(save_npz_folder(tmp_path, arrays))


def test_missing_and_damaged_sources_are_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean watch"):
        load("wacth")
    with pytest.raises(InputError, match=r"a folder with train\.npz"):
        load(tmp_path)
    (tmp_path / "train.npz").write_bytes(pickle.dumps({}))
    with pytest.raises(InputError, match="cannot read it"):
        load(tmp_path)
    with pytest.raises(InputError, match="the form"):
        load_dataset(TrainingSettings(), [None], (np.zeros((3, 2)), np.zeros(3)))


CLEAN = "acc_x,acc_y,gyro_x,label,split\n1.5,2,3,walk,train\n4,5.25,6,none,train\n7,8,9,walk,test\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        b",Label,GYRO_X,acc_x,acc_y,Split\n0, walk ,3,1.5,2,Train\n\n1,none,6,4,5.25,train\n2,walk,9,7,8,TEST\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "data.csv").write_bytes(content)
    data = load(tmp_path / "data.csv", ["acc", "gyro"])
    assert data.train.inputs["acc"].tolist() == [[1.5, 2], [4, 5.25]]
    assert data.test.inputs["gyro"].tolist() == [[9]]
    assert (data.labels, data.train.classes.tolist(), data.test_rows.tolist()) == (("none", "walk"), [1, 0], [2])
    assert load(tmp_path / "data.csv").train.shapes == {"columns": (3,)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "activity", "training.label"),
        ("5.25", "high", 'acc_y = "high"'),
        ("walk,test", "run,test", "the label run"),
        ("test", "validation", "train or test"),
        ("gyro_x", "acc_x", "two columns"),
        ("gyro_x", "mag_x", 'modality "gyro"'),
    ],
)
def test_a_bad_csv_is_refused(tmp_path, old, new, message):
    (tmp_path / "data.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "data.csv", ["acc", "gyro"])


def test_one_csv_holds_out_whole_subjects_and_can_name_each_rows_device(tmp_path):
    rows = [f"{row},{row % 2}.0,s{row % 5},d{row}" for row in range(40)]
    (path := tmp_path / "data.csv").write_text("\n".join(["a,Kind,subject,device", *rows]))
    data = load(path, label="kind", split=str(path))
    assert data.labels == (0, 1)
    assert len(data.test) == 8
    assert not set(data.test.subjects) & set(data.train.subjects)
    assert data.train.owners.tolist() == [f"d{row:.0f}" for row in data.train.inputs["columns"][:, 0]]


def test_a_folder_may_hold_two_csv_files(tmp_path):
    (tmp_path / "train.csv").write_text("a,b,y\n1,2,0\n3,4,1\n")
    (tmp_path / "test.csv").write_text("y,b,a\n1,6,5\n")
    assert load(tmp_path).test.inputs["columns"].tolist() == [[5, 6]]
    (tmp_path / "test.csv").write_text("y,c,a\n1,6,5\n")
    with pytest.raises(InputError, match='column "b"'):
        load(tmp_path)


@pytest.fixture
def archive(tmp_path):
    """A small copy of the layout that UCI serves: a zip within a zip."""
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as files:
        for part in ("train", "test"):
            files.writestr(f"UCI HAR Dataset/{part}/y_{part}.txt", "1\n6\n1\n")
            files.writestr(f"UCI HAR Dataset/{part}/subject_{part}.txt", "3\n3\n4\n")
            for value, name in enumerate(f"{s}_{a}" for s in ("total_acc", "body_acc", "body_gyro") for a in "xyz"):
                row = f"  {value:.7e}" * 128 + "\r\n"
                files.writestr(f"UCI HAR Dataset/{part}/Inertial Signals/{name}_{part}.txt", row * 3)
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as outer:
        outer.writestr("UCI HAR Dataset.zip", inner.getvalue())
    zipfile.ZipFile(tmp_path / "download.zip").extractall(tmp_path / "outer")
    zipfile.ZipFile(inner).extractall(tmp_path / "inner")
    return tmp_path


@pytest.mark.parametrize(
    "form", ["download.zip", "outer", "outer/UCI HAR Dataset.zip", "inner", "inner/UCI HAR Dataset"]
)
def test_uci_har_is_read_from_either_zip_or_folder(archive, form):
    data = load(archive / form)
    assert data.class_names == ("walking", "lying")
    assert data.train.inputs["acc"][0, :, 0].tolist() == [0, 1, 2]
    assert data.test.inputs["gyro"][2, :, 127].tolist() == [6, 7, 8]


def test_an_incomplete_uci_har_is_refused(archive):
    (archive / "inner/UCI HAR Dataset/test/y_test.txt").unlink()
    (archive / "cut.zip").write_bytes((archive / "download.zip").read_bytes()[:999])
    for form in ("inner", "cut.zip"):
        with pytest.raises(InputError, match="not the whole UCI HAR"):
            load(archive / form)


def test_uci_har_is_downloaded_once_and_checked(archive, monkeypatch):
    pooch = pytest.importorskip("pooch")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=archive)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pooch, "os_cache", lambda _: archive / "cache")
        monkeypatch.setattr(uci_har, "URL", f"http://127.0.0.1:{server.server_port}/download.zip")
        with pytest.raises(InputError, match="could not be downloaded"):
            load("uci-har")
        monkeypatch.setattr(uci_har, "SHA256", hashlib.sha256((archive / "download.zip").read_bytes()).hexdigest())
        assert len(load("uci-har").train) == 3
        (archive / "download.zip").unlink()
        assert len(load("uci-har").train) == 3
        server.shutdown()


def dealt(devices, seed=0, **settings):
    samples = dataset_of(waves(classes=5)).train
    ids = [str(index) for index in range(devices)]
    return samples, deal(samples, ids, TrainingSettings(**settings), np.random.default_rng(seed))


@pytest.mark.parametrize("split", ["iid", "two-classes", "by-subject", "dirichlet"])
@pytest.mark.parametrize("devices", [3, 8, 21])
def test_a_split_gives_every_sample_to_one_device_and_every_device_some(split, devices):
    _, rows = dealt(devices, split=split, alpha=0.01)
    assert sorted(np.concatenate(rows)) == list(range(360))
    assert min(map(len, rows)) > 0


@pytest.mark.parametrize("seed", range(10))
def test_two_classes_means_two(seed):
    samples, rows = dealt(7, seed, split="two-classes")
    assert {len(set(samples.classes[own])) for own in rows} == {2}


def test_by_subject_keeps_subjects_whole_or_gives_a_device_one():
    samples, rows = dealt(3, split="by-subject")
    assert sum(len(set(samples.subjects[own])) for own in rows) == 8
    samples, rows = dealt(20, split="by-subject")
    assert {len(set(samples.subjects[own])) for own in rows} == {1}


def test_a_smaller_alpha_skews_more():
    def purity(alpha):
        samples, rows = dealt(5, split="dirichlet", alpha=alpha)
        return np.mean([np.bincount(samples.classes[own]).max() / len(own) for own in rows])

    assert purity(0.05) > 0.5 > 0.35 > purity(100)


def test_the_probe_set_keeps_the_classes_proportions():
    classes = np.repeat([0, 1, 2], [600, 300, 100])
    rows = probe_rows(classes, 50, seed=3)
    assert len(set(rows)) == 50
    assert np.bincount(classes[rows]).tolist() == [30, 15, 5]


@pytest.mark.parametrize("shape", [(3, 128), (1, 16), (2, 17), (7,), (4, 3), (2, 3, 4)])
def test_features_are_finite_and_come_from_their_own_sample(shape):
    inputs = np.random.default_rng(0).normal(size=(6, *shape)).astype(np.float32)
    inputs[0] = 5
    features = features_of(inputs)
    assert features.shape == (6, feature_count(shape))
    assert np.isfinite(features).all()
    np.testing.assert_array_equal(features[3:4], features_of(inputs[3:4]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"split": "Dirichlet"}, "alpha is missing"),
        ({"model": "os:system"}, "--model"),
        ({"upload_precision": 24}, "2 to 16"),
        ({"modalities": "acc, acc"}, "twice"),
        ({"learning_rate": 0}, "greater than 0"),
    ],
)
def test_bad_settings_name_their_key(table, message):
    with pytest.raises(InputError, match=message):
        TrainingSettings.from_document(table)
