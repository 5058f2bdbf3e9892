"""Tables as people save them give the numbers that they show, or an error that names the place."""

import pytest

import armnnc
from armnnc import network as nn
from tests.samples.support import read, samples_in

ROWS = [[1, 2.5, 0], [-3, 40, 0.125]]
SAVED = {
    "plain": "1,2.5,0\n-3,4e1,.125",
    "excel": "\ufeffa, b, c\r\n1, 2.5, 0\r\n\r\n-3,40,0.125\r\n,,\r\n",
    "tabs": "body height\tb\tc\r1\t2.5\t0\r-3\t40\t0.125\r",
    "savetxt": "# a b c\n1.0 2.5 0.0\n  -3   40 0.125 \n",
    "german": "sep=;\nGröße;b;c\n1;2,5;0\n-3;40;0,125\n".encode("cp1252"),
    "unicode text": "a\tb\tc\n1\t2.5\t0\n\N{MINUS SIGN}3\t40\t0.125\n".encode("utf-16"),
    "quoted commas": '"1","2,5","0"\n"-3","40","0,125"\n',
    "title and margins": ",Results; May,,,,\n,Rows,2,,,\n,,,,,\n,a,b,,c,\n,1,2.5,,0,\n,-3,40,,0.125,\n",
    "heading of two lines": '"a\n(cm)",b,c\n1,2.5,0\n-3,40,0.125\n',
    "pandas": ",0,1,2\n0,1,2.5,0\n1,-3,40,0.125\n",
    "pandas without index": "0,1,2\n1.0,2.5,0.0\n-3.0,40.0,0.125\n",
    "pandas twice": "Unnamed: 0,a,b,c\n0,1,2.5,0\n1,-3,40,0.125\n",
}


@pytest.fixture
def table(tmp_path):
    def save(content):
        (tmp_path / "a.CSV").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "a.CSV"

    return save


@pytest.mark.parametrize("form", SAVED)
def test_a_table_has_a_row_for_each_sample(form, table):
    assert read(table(SAVED[form]), 1, 3) == ROWS


def test_a_row_or_the_whole_table_fills_an_input_of_any_shape(table):
    path = table("1,2,3,4\n5,6,7,8\n")
    assert read(path, 1, 2, 2, 1) == read(path, 2, 2) == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert read(path, 1, 2, 4) == [[1, 2, 3, 4, 5, 6, 7, 8]]
    with pytest.raises(armnnc.UsageError, match=r"a row has 4 numbers, .* takes 3; .* --skip-column"):
        read(path, 1, 3)


def test_columns_are_left_out_by_heading_or_number(table):
    path = table("id,400,402,404,Kind\n7,1,2.5,0,cat\n8,-3,40,0.125,\n")
    assert read(path, 1, 3, skip_columns=["kind", 1]) == ROWS
    with pytest.raises(armnnc.UsageError, match="did you mean 'Kind'"):
        read(path, 1, 3, skip_columns=["id", "Kinds"])


def test_headings_name_the_inputs(table):
    inputs = {"age": nn.TensorInfo((1,)), "id": nn.TensorInfo((1,), nn.DataType.Signed32)}
    (sample,) = samples_in(table("label,ID,age\ncat,2000000001,3.5\n"), inputs)
    assert {name: array.tolist() for name, array in sample.items()} == {"age": [3.5], "id": [2000000001]}


def test_whole_numbers_are_real_values(table):
    quantized = {"data_type": nn.DataType.QAsymmU8, "steps": nn.Quantization((0.5,), 10)}
    assert read(table("2,3\n"), 1, 2, **quantized) == [[14, 16]]
    with pytest.raises(armnnc.UsageError, match="a table holds real values"):
        read(table("2,255\n"), 1, 2, **quantized)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3\n3,,4\n", "line 2, column 2: the cell is empty"),
        (",1.5,2\n7.5,5,6\n", "line 1, column 1: the cell is empty"),
        ("n/a,2,3\n4,5,6\n", "line 1, column 1: 'n/a' is not a number"),
        ("n/a,n/a,n/a\n4,5,6\n", "line 1, column 1: 'n/a' is not a number"),
        ("a,b,c\n\n1,NaN,3\n", r"line 3, column 2 \('b'\): 'NaN' is not a number"),
        ("a,b,my kind\n1,2,cat\n", "--skip-column 'my kind'"),
        ("1,2,3\n3,4\n", "line 2, column 3: the cell is empty"),
        ("1,2,3\n" * 60 + "1,2,3,4\n", "line 61, column 4: '4' lies in a column"),
        ("0,1,2\n5,6,7\n", "line 1: 0,1,2 may number the columns"),
        ("1;2;3\n1,234;5;6\n", "line 2, column 1: the ',' in '1,234' may mark decimals or thousands"),
        ("1,5;2;3\n4;1.234;6\n", "line 2, column 2: the '.' in '1.234' may mark"),
        ('1,"1,234.5",3\n', "has a separator for thousands"),
        ("a,b,c\n", "holds no rows"),
        ("", "holds no rows"),
        (b"PK\x03\x04", "is a workbook"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, table):
    with pytest.raises(armnnc.InvalidModelError, match=message):
        read(table(content), 1, 3)


@pytest.mark.parametrize(("options", "message"), [({"std": [255]}, "pictures only"), ({"hop": 2}, "is for sound")])
def test_options_for_other_data_are_refused(options, message, table):
    with pytest.raises(armnnc.UsageError, match=message):
        read(table("1,2,3"), 1, 3, **options)
