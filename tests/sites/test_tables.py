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
    assert len(parse_table("a,b\n" + "1,2\n" * 5, max_rows=5).rows) == 5
    with pytest.raises(InputError, match="more than 5 rows"):
        parse_table("a,b\n" + "1,2\n" * 6, max_rows=5)


@given(st.text('ab1.,;\t "#\n\r-', max_size=40))
def test_any_text_gives_a_rectangle_or_a_message(text):
    try:
        table = parse_table(text)
    except InputError:
        return
    assert all(len(row) == len(table.header) for row in table.rows)
