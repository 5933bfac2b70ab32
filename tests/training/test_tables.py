"""Training tables as people have them: nothing in one is dropped, guessed or reinterpreted in silence."""

import logging

import numpy as np
import pytest

from fedflight import InputError
from fedflight._core.fingerprint import Fingerprint
from fedflight._core.training_settings import TrainingSettings
from fedflight._training.data.sources import load_dataset

ROWS = 60
A, B = np.random.default_rng(0).normal(size=(2, ROWS)).round(2)
CLEAN = {"a": A, "b": B, "label": (A > 0).astype(int)}


def cycled(*cells):
    return [cells[row % len(cells)] for row in range(ROWS)]


def changed(column, cells):
    return [cells.get(row, cell) for row, cell in enumerate(column)]


def write(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return str(path)


@pytest.fixture
def load(tmp_path):
    def load(columns, owners=None, **settings):
        document = {"data": write(tmp_path / "data.csv", columns), **settings}
        return load_dataset(TrainingSettings.from_document(document), [None], owners=owners)

    return load


def in_file_order(data, modality="columns"):
    inputs = np.empty((ROWS, *data.train.shapes[modality]))
    inputs[data.test_rows] = data.test.inputs[modality]
    inputs[np.delete(np.arange(ROWS), data.test_rows)] = data.train.inputs[modality]
    return inputs


def test_one_line_says_what_was_read(load, caplog):
    caplog.set_level(logging.INFO, "fedflight")
    data = load({"Time": A, **CLEAN, "note": B}, ignore=["Note"])
    line = (
        "data.csv: 48 training and 12 test samples, in 2 classes; inputs: a, b; label: label; "
        "left out: note (ignored), Time (a time)."
    )
    assert (data.reading, caplog.record_tuples) == (line, [("fedflight.files", logging.INFO, line)])


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        *((name, B, "a time") for name in ("timestamp", "Time (ms)", "timeStamp_ns", "start_date", "millis")),
        *((name, B, "a row number") for name in ("Unnamed: 0", "Unnamed: 0.1", "index", "Sample No", "#", "rownames")),
        *((name, B, "an id") for name in ("ID", "PassengerId", "user_id", "client", "Session")),
        ("n", range(1, ROWS + 1), "it only counts up"),
        ("tick", range(500, 500 + 20 * ROWS, 20), "it only counts up"),
        ("ts", 1.7e9 + np.arange(ROWS) // 2 / 4, "a time"),
        ("when", cycled("2024-05-01 00:00:00", "2024-05-02 10:00:00"), "a time"),
        ("day", cycled("1/5/2024", "2/5/2024"), "a time"),
        ("photo", [f"img{row}.png" for row in range(ROWS)], "free text"),
        ("spare", cycled("", "NA"), "empty"),
    ],
)
def test_bookkeeping_is_left_out_and_named(load, name, cells, reason):
    data = load({"a": A, name: cells, **CLEAN})
    assert f"left out: {name} ({reason}" in data.reading
    assert Fingerprint(data).digest == Fingerprint(load(CLEAN)).digest


@pytest.mark.parametrize("name", ["humid", "rise_time", "NO", "t", "heat index", "update_rate"])
def test_a_measurement_with_a_like_name_stays(load, name):
    assert load({name: B, **CLEAN}).train.shapes == {"columns": (3,)}


def test_inputs_takes_just_the_columns_that_it_names(load):
    data = load({"time": range(ROWS), **CLEAN}, inputs=["time", "b"])
    np.testing.assert_allclose(in_file_order(data), np.c_[range(ROWS), B], rtol=1e-6)
    assert "left out: a (not in training.inputs)" in data.reading


@pytest.mark.parametrize(
    ("cells", "sign"),
    [(np.arange(ROWS) / 8, "rises in every row"), (np.where(A > 0, "wet", "dry"), "gives the label away")],
)
def test_a_suspect_input_is_kept_with_a_warning(load, caplog, cells, sign):
    assert load({"c": cells, **CLEAN}).train.shapes["columns"][0] > 2
    assert f"c {sign}" in caplog.text


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (("TRUE", "false", "True"), [[1], [0], [1]], "as 1 and 0"),
        (("yes", "No"), [[1], [0]], "as 1 and 0"),
        (("red", "none", "RED", "red"), [[0, 1], [1, 0], [0, 1], [0, 1]], "a 0 or 1 for each of none/red"),
        (("clay", "", "sand"), [[1, 0], [0, 0], [0, 1]], "a 0 or 1 for each of clay/sand"),
        (("2", "4", "more"), np.eye(3), "a 0 or 1 for each of 2/4/more"),
        (("45%", "-7.5%"), [[45], [-7.5]], "in %"),
        (("$3", "$4.25"), [[3], [4.25]], "in $"),
    ],
)
def test_text_becomes_numbers(load, cells, values, note):
    data = load({"c": cycled(*cells), **CLEAN})
    np.testing.assert_array_equal(in_file_order(data)[: len(cells), :-2], values)
    assert f"inputs: c ({note}), a, b;" in data.reading


@pytest.mark.parametrize("blank", ["", "NA", "NaN", "?", "#N/A"])
def test_a_missing_cell_gets_the_mean_of_the_training_rows(load, caplog, blank):
    data = load(CLEAN | {"b": changed(B, {0: blank, 7: blank})})
    np.testing.assert_allclose(in_file_order(data)[[0, 7], 1], np.delete(B, [0, 7, *data.test_rows]).mean(), rtol=1e-6)
    assert "cells of b are filled with the mean of the training rows: 2 of 60 rows, first row 2" in caplog.text


@pytest.mark.parametrize("labels", [CLEAN["label"], np.where(A > 0, "wet", "none")])
def test_rows_with_no_label_or_no_inputs_are_left_out_and_the_rest_keep_their_rows_and_owners(load, caplog, labels):
    columns = {"a": changed(A, {9: ""}), "b": changed(B, {9: ""}), "label": changed(labels, {3: "", 4: "NA"})}
    data = load(columns, owners=list(range(ROWS)))
    assert (len(data.train) + len(data.test), len(data.labels)) == (ROWS - 3, 2)
    np.testing.assert_allclose(data.test.inputs["columns"][:, 0], A[data.test_rows], rtol=1e-6)
    np.testing.assert_allclose(data.train.inputs["columns"][:, 0], A[data.train.owners.astype(int)], rtol=1e-6)
    assert "no label are left out: 2 of 60 rows, first row 5" in caplog.text
    assert "no inputs are left out: 1 of 60 rows, first row 11" in caplog.text


def test_a_column_may_start_with_many_blanks(load):
    data = load(CLEAN | {"b": [""] * 30 + list(B[30:])})
    np.testing.assert_allclose(in_file_order(data)[30:, 1], B[30:], rtol=1e-6)


def test_a_row_may_lack_a_whole_modality(load):
    gyro = {"gyro_x": changed(A, {1: "", 2: ""}), "gyro_y": changed(B, {1: ""})}
    data = load({"acc_x": A, **gyro, "mag": B, "label": CLEAN["label"]}, modalities=["acc", "gyro"])
    assert np.argwhere(np.isnan(in_file_order(data, "gyro"))).tolist() == [[1, 0], [1, 1]]
    assert "left out: mag (in no modality); gyro is missing from 1 of the samples" in data.reading


def test_a_label_typed_another_way_is_the_same_class(load):
    data = load(CLEAN | {"label": cycled("WET", "wet", "wet", "gel\u00e9", "gel\u00e9", "gele\u0301", "a", "A")})
    assert data.labels == ("A", "a", "gel\u00e9", "wet")
    assert 'label reads "WET" as "wet"' in data.reading


def test_a_label_that_occurs_once_is_warned_of_and_never_held_out(load, caplog):
    row = int(load(CLEAN).test_rows[0])
    data = load(CLEAN | {"label": changed(cycled("ok", "worn"), {row: "worn."})})
    assert data.labels == ("ok", "worn", "worn.") and row not in data.test_rows
    assert f"may be a slip, and is a class of its own: 1 of 60 rows, first row {row + 2}" in caplog.text


def test_y_is_the_label_only_where_it_is_no_axis(load):
    axes = {"x": A, "y": cycled(1, 2, 3, 4), "z": B, "activity": cycled("walk", "sit")}
    with pytest.raises(InputError, match=r"beside x and z.*training\.label"):
        load(axes)
    assert load(axes, label="activity").labels == ("sit", "walk")
    assert load({"x": A, "y": CLEAN["label"]}).labels == (0, 1)


@pytest.mark.parametrize("labels", [cycled(*range(24, 37)), cycled(*range(0, 600, 50)), A])
def test_a_quantity_is_not_taken_for_classes(load, labels):
    with pytest.raises(InputError, match=r'training\.task to "regression"'):
        load(CLEAN | {"label": labels})
    data = load(CLEAN | {"label": labels}, task="regression")
    np.testing.assert_array_equal(data.test.values, np.array(labels)[data.test_rows])


def test_many_numbered_classes_are_learnt_as_such_with_a_warning_until_the_task_is_named(load, caplog):
    assert len(load(CLEAN | {"label": cycled(*range(24, 37))}, task="classification").labels) == 13
    assert not caplog.text
    assert len(load(CLEAN | {"label": cycled(*range(13))}).labels) == 13
    assert "13 whole numbers from 0 to 12, which are learnt as classes" in caplog.text


def test_a_column_deals_the_rows_to_devices(load, tmp_path):
    ids = cycled("1", "2", "3")
    other = write(tmp_path / "split.csv", {"row": range(ROWS), "farm": ids})
    for data in (
        load({"farm": ids, **CLEAN}, device_column="Farm"),
        load({"client": ids, **CLEAN}, split=str(tmp_path / "data.csv")),
        load(CLEAN, split=other, device_column="farm"),
    ):
        assert data.train.shapes == {"columns": (2,)}
        assert data.train.owners.tolist() == np.delete(ids, data.test_rows).tolist()
    assert "no device holds" in load({"farm": cycled("1", ""), **CLEAN}, device_column="farm").reading


def test_clean_data_keeps_the_digest_that_stored_sweeps_have_in_their_keys():
    data = load_dataset(
        TrainingSettings(), [None], {part: {"y": [0, 1], "x": [[1], [2]]} for part in ("train", "test")}
    )
    assert list(data.__getstate__()) == ["name", "train", "test", "labels", "class_names", "test_rows"]
    assert list(data.train.__getstate__()) == ["inputs", "classes", "subjects", "owners", "source", "_features"]


def test_the_row_names_of_r_are_no_input(tmp_path):
    rows = [f'"{row + 1}" {A[row]} {B[row]} {row % 2}' for row in range(ROWS)]
    (tmp_path / "r.txt").write_text("\n".join(['"a" "b" "label"', *rows]))
    data = load_dataset(TrainingSettings(data=str(tmp_path / "r.txt")), [None])
    np.testing.assert_allclose(in_file_order(data), np.c_[A, B], rtol=1e-6)


def test_a_test_file_is_read_by_the_training_files_categories_and_means(tmp_path):
    write(tmp_path / "train.csv", {"id": [1, 2], "soil": ["clay", "sand"], "a": [1, 3], "label": [0, 1]})
    write(tmp_path / "test.csv", {"a": ["", 90], "soil": ["sand", "peat"], "label": [0, 1]})
    data = load_dataset(TrainingSettings(data=str(tmp_path)), [None])
    assert data.test.inputs["columns"].tolist() == [[0, 1, 2], [0, 0, 90]]
    assert "new to the test rows: 1 of 4 rows, first row 3 of test.csv" in data.reading


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"b": changed(B, {5: "broken"})}, {}, r'row 7: b = "broken" is not a number.*training\.ignore'),
        ({"b": changed(cycled(1, 2), {5: "l"})}, {}, 'row 7: b = "l" is not a number'),
        ({"b": [f"{row} {'kg' if row % 2 else 'g'}" for row in range(ROWS)]}, {}, 'b = "0 g" is not a number'),
        ({"label": cycled("wet", "dry")}, {"task": "regression"}, 'row 2: label = "wet"'),
        ({"label": cycled(4)}, {"task": "regression"}, "every label is 4"),
        ({}, {"ignore": ["bb"]}, r'no column "bb", which training\.ignore names. Did you mean b'),
        ({}, {"ignore": ["a", "b"]}, r"no column of inputs. Left out: a, b \(ignored\)"),
        ({}, {"inputs": ["a", "label"]}, "lists the label"),
        ({}, {"inputs": ["a"], "ignore": ["a"]}, "is the label or an input"),
        ({}, {"device_column": "a", "split": "two-classes"}, "Keep one"),
        ({}, {"device_column": "a", "data": "watch"}, "needs a CSV file"),
    ],
)
def test_what_has_no_one_reading_is_refused_by_its_cause(load, columns, settings, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN | columns, **settings)
