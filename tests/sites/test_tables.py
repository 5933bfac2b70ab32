import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedflight import InputError
from fedflight._core.tables import parse_table

CLEAN = "name,a,b\nfirst,1.5,-2\nsecond,1250.25,4\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        "sep=;\nname;a;b\nfirst;1,5;-2\nsecond;1.250,25;4\n",
        "name;a;b\nfirst;1,5;\N{MINUS SIGN}2\nsecond;1\N{NO-BREAK SPACE}250,25;4\n",
        'name,a,b\n"first","1.5","-2"\nsecond,"1,250.25",4',
        "Survey,,\n,,\n" + CLEAN + ",,\nSource: a notebook,,\n",
        "name,a,b\n\nfirst,1.5,-2\n# moved in May\nname,a,b\nsecond,1250.25,4\nTotal,1251.75,2\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    table = parse_table(text)
    assert list(table.header) == ["name", "a", "b"]
    assert table.column(0) == ["first", "second"]
    assert [table.numbers(1).tolist(), table.numbers(2).tolist()] == [[1.5, 1250.25], [-2, 4]]


@pytest.mark.parametrize(
    ("text", "value"),
    [("a,b\n1.250,3", 1.25), ("a;b\n1,250;3", 1.25), ("a;b\n1.250;3,5", 1250), ('a,b\n"1,250",3.5', 1250)],
)
def test_the_rest_of_the_table_settles_a_mark_before_three_digits(text, value):
    assert parse_table(text).number(0, 0) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,250",3', 'row 2: a = "1,250" could mean 1250 or 1.25'),
        ("a;b\n\n1.250;3", 'row 3: a = "1.250" could mean 1.25 or 1250'),
        ("a,b\n1e999,3", "is not a finite number"),
        ("a,b\n1,2\n1,5,2,5\n3,4", "row 3 has 4 cells"),
        ('a,b\n1,2\n3,"open\n5,6\n', "row 3 opens a quote"),
        ("\n\n", "empty"),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_row(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text).numbers(0)


def test_missing_values_are_nan():
    assert np.isnan(parse_table("a,b\n,1\nN/A,2\n3,3").numbers(0)).tolist() == [True, True, False]


def test_the_limit_on_rows_is_exact():
    assert len(parse_table("a,b\n" + "1,2\n" * 5, max_rows=5)) == 5
    with pytest.raises(InputError, match="more than 5 rows"):
        parse_table("a,b\n" + "1,2\n" * 6, max_rows=5)


@given(st.text('ab1.,;\t "#\n\r-', max_size=40))
def test_any_text_gives_a_rectangle_or_a_message(text):
    try:
        table = parse_table(text)
    except InputError:
        return
    assert all(len(table.row(row)) == len(table.header) for row in range(len(table)))


@pytest.mark.parametrize(
    ("rest", "ids", "remark"),
    [
        ("Total,400,600\nAverage,200,300", "ab", 'row 5 ("Average") is left out as a summary'),
        ("Mean,200,300", "ab", 'row 4 ("Mean") is left out'),
        ("Subtotal,400,600\nc,1,2\nSubtotal,1,2\nGrand total,401,602", "abc", 'row 6 ("Subtotal") is left out'),
        ("Total,,", "ab", "left out as a summary"),
        ("Sum,500,600", ["a", "b", "Sum"], "is kept"),
        ("# old,5,6", "ab", "left out as a comment"),
    ],
)
def test_a_summary_is_known_by_its_numbers_and_named(rest, ids, remark):
    table = parse_table(f"id,x,y\na,100,200\nb,300,400\n{rest}")
    assert table.column(0) == list(ids)
    assert remark in "; ".join(table.remarks)


def test_ids_and_classes_that_look_like_comments_or_summaries_stay():
    assert parse_table("id,x,y\n# 1,1,2\n#b,3,4\n3,5,6").column(0) == ["# 1", "#b", "3"]
    assert len(parse_table("label,a\ngood,1\naverage,2\npoor,3\naverage,2")) == 4


@pytest.mark.parametrize("text", ['"a","b"\n"x",1,2\n"y",3,4', "a b\n1 1 2\n2 3 4"])
def test_r_gives_its_row_names_no_header(text):
    table = parse_table(text)
    assert (list(table.header), table.numbers(2).tolist()) == (["", "a", "b"], [2, 4])


CELLS = ["1", "-2.5", "2,5", "1.250", "1,250", "1 250", "1e3", "", "NA", "inf", "\N{MINUS SIGN}4", "1.250,5", "x"]


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=5), st.sampled_from(";\t"))
def test_the_compiled_reader_agrees_with_the_reader_of_one_cell(cells, delimiter):
    table = parse_table(f"a{delimiter}b\n" + "".join(f"7{delimiter}{cell}\n" for cell in cells))
    try:
        expected = [table.number(row, 1) for row in range(len(table))]
    except InputError as error:
        with pytest.raises(InputError) as raised:
            table.numbers(1)
        assert str(raised.value) == str(error)
    else:
        np.testing.assert_array_equal(table.numbers(1), expected)


@pytest.mark.parametrize("odd", ["", "\n", "a,b,c\n", "# note\n", ",,\n", '"7", 8 ,x\n', "7,NA\n", "7,8,two words\r\n"])
def test_a_long_table_reads_the_same_in_bulk_as_row_by_row(odd):
    text = "a,b,c\n" + "1,2.5,x\n" * 1100 + odd + "3,4,y\n"
    bulk, by_row = parse_table(text), parse_table(text, max_rows=5000)
    assert (bulk.lines, bulk.row_numbers) == (by_row.lines, by_row.row_numbers)
    assert bulk.numbers(1)[-1] == 4
