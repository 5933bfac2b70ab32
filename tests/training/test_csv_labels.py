import numpy as np
import pytest

from fedflight import InputError
from fedflight._training.data.table import Columns


def columns(tmp_path, header, *rows):
    (tmp_path / "data.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return Columns(tmp_path / "data.csv")


def test_a_label_typed_another_way_is_the_same_class(tmp_path):
    typed = ["WET", "wet", "wet", "gel\u00e9", "gel\u00e9", "gele\u0301", "a", "A"]
    labels = columns(tmp_path, "x,label", *(f"1,{label}" for label in typed)).categories("label")
    np.testing.assert_array_equal(labels, ["wet"] * 3 + ["gel\u00e9"] * 3 + ["a", "A"])


def test_a_column_of_text_gets_its_remedy(tmp_path):
    with pytest.raises(InputError, match=r'row 3: Remarks = "checked" is text.*Delete the column'):
        columns(tmp_path, "x,Remarks,label", "1,,wet", "2,checked,dry").arrays(None, None)
