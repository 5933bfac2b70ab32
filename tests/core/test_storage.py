import errno

import pytest

from fedflight import InputError
from fedflight._core import storage


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "plan.json"
    path.write_text("old")
    with pytest.raises(InputError, match="No space left"), storage.replacing(path) as scratch:
        scratch.write_text("half of the n")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("plan.json", "old")]


def test_a_folder_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        storage.write_text(tmp_path, "text")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_in_the_encodings_that_spreadsheets_save(tmp_path, encoding):
    text = 'id = "Café Müller"  # 20°\n'
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert storage.read_spreadsheet_text(tmp_path / "file", 1000) == text


@pytest.mark.parametrize("rare", ["\N{MINUS SIGN}", "\N{MICRO SIGN}", "Ł", "中"])
def test_one_rare_character_stays_utf_8(tmp_path, rare):
    text = f"name,x,y\na,1250.5,300\nc,{rare}40,1234"
    (tmp_path / "file").write_text(text, encoding="utf-8")
    assert storage.read_spreadsheet_text(tmp_path / "file", 1000) == text


def test_a_large_file_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(b" " * 2_000_001)
    with pytest.raises(InputError, match="limit is 2 MB"):
        storage.read_text(tmp_path / "file", 2_000_000)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    storage.write_csv(tmp_path / "t.csv", ["id", "x"], [["=1+1", -3.5], ["@cmd", 2]])
    assert (tmp_path / "t.csv").read_text() == "id,x\n'=1+1,-3.5\n'@cmd,2\n"


@pytest.mark.parametrize(
    ("names", "encoding"), [("Шлюз Склад", "cp1251"), ("Łódź Żółć", "cp1250"), ("ポンプ 北の門", "cp932")]
)
def test_other_code_pages_are_read_and_named(tmp_path, caplog, names, encoding):
    text = "id,x,y\n" + "".join(f"{name},1,2\n" for name in names.split())
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert storage.read_spreadsheet_text(tmp_path / "file", 1000) == text
    assert f"seems to be in {encoding}" in caplog.text


def test_toml_and_json_are_utf_8(tmp_path):
    (tmp_path / "file").write_text("a = 1\nb = 'é'", encoding="utf-8-sig")
    assert storage.read_text(tmp_path / "file", 1000) == "a = 1\nb = 'é'"
    (tmp_path / "file").write_text("a = 1\nb = 'é'", encoding="cp1252")
    with pytest.raises(InputError, match="line 2 is not text in UTF-8"):
        storage.read_text(tmp_path / "file", 1000)
