import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import megdask as md
from megdask.study.tables import read_square_table, read_table

PLAIN = "id,word,onset\n01,NA,0.5\n02,null,1\n10,no,NA\n11,on,2.25\n"
SEMICOLONS = PLAIN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {"id": ["01", "02", "10", "11"], "word": ["NA", "null", "no", "on"], "onset": [0.5, 1, np.nan, 2.25]}
)
SAVED = {
    "plain": PLAIN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": PLAIN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "stray spaces": PLAIN.replace(",", " , ").replace("\n", "\xa0\n"),
    "header case": PLAIN.replace("id,word,onset", "ID,Word,ONSET"),
    "empty rows": "\n" + PLAIN.replace("\n02", "\n,,\n\n02") + ",,\n",
    "empty columns": PLAIN.replace("\n", ",\n"),
    "title": "Stimuli, second version;;\n;;\n" + SEMICOLONS,
    "export details": "sep=,\nExported,2024\n" + PLAIN,
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(file, form):
    pd.testing.assert_frame_equal(read_table(file(SAVED[form])), EXPECTED)


def test_a_workbook_reads_like_its_csv(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["A title page"])
    workbook.active = workbook.create_sheet()
    rows = [["01", "NA", 0.5], ["02", " null", 1], [], [10, "no", None], [11, "on", 2.25]]
    for row in [["Stimuli"], [], [None, "ID", "Word", "Onset"], *([None, *row] for row in rows)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "table.xlsx")
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.xlsx"), EXPECTED)


@given(
    words=st.lists(st.text('ab,;"é \n', min_size=1).map(lambda word: f"x{word}x"), min_size=1, max_size=5),
    number=st.floats(-1e9, 1e9),
    separator=st.sampled_from(",;\t"),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, words, number, separator):
    table = pd.DataFrame({"word": words, "number": number, "count": range(len(words))})
    path = tmp_path_factory.getbasetemp() / "written.csv"
    table.to_csv(path, sep=separator, decimal="," if separator == ";" else ".", index=False)
    pd.testing.assert_frame_equal(read_table(path), table, check_exact=True)


def test_named_columns_stay_text(file):
    assert read_table(file("Item,n\n1.1,1\n1.10,2\n"), ["item"])["item"].tolist() == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has only 2 of 3"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has '7' under no column"),
        ("a,A\n1,2\n", "more than one column 'a'"),
        ("1,2\n3,4\n", "Add a row of column names"),
        ("a\tb\nx\t1,234\n", "decimals or thousands"),
        ("a,b\né,1\n".encode("cp1252"), "not UTF-8"),
        ('a,b,c\n1,"x,2\n3,y,4\n', "line 3"),
    ],
)
def test_a_doubtful_table_is_refused(file, content, message):
    with pytest.raises(md.InputError, match=message):
        read_table(file(content))


def test_a_damaged_workbook_is_refused(file):
    with pytest.raises(md.InputError, match="as a workbook"):
        read_table(file(PLAIN, "table.xlsx"))


@pytest.mark.parametrize(
    "content", [",01,NA\n01,0,1.5\nNA,1.5,0\n", "Model\nitem;01;na\n01;0;1,5\nNA;1,5;0\n"]
)
def test_a_square_table_keeps_its_labels_as_text(file, content):
    expected = pd.DataFrame([[0, 1.5], [1.5, 0]], ["01", "NA"], ["01", "NA"])
    pd.testing.assert_frame_equal(read_square_table(file(content)), expected)
    pd.testing.assert_frame_equal(read_square_table(expected), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",a,b\na,0,far\nb,1,0\n", "Row 'a', column 'b' holds 'far'"),
        (",a,b\na,0,1\na,1,0\n", "one row 'a'"),
        ("item,a,b\n,0,1\n,1,0\n", "no label in the first column of 2 rows"),
    ],
)
def test_a_faulty_square_table_is_refused(file, content, message):
    with pytest.raises(md.InputError, match=message):
        read_square_table(file(content))
