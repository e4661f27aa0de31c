import csv
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError
from fastmargin.io.tables import read_table, reading, workbooks


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


cell = st.text('ab é,;\t|"\n0', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cell, cell)), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_any_cells_survive_any_separator(path, rows, separator, ending):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([("x", "y"), *rows])
    path.write_bytes(text.getvalue().encode())
    assert [(row.cells["x"], row.cells["y"]) for row in read_table(path, ("x", "y"))] == rows


def test_a_row_holds_every_named_column(path):
    path.write_text("File;;Pixel size (µm);\na;b;c;")
    (row,) = read_table(path, ["file"], ["site"])
    assert row.cells == {"file": "a", "pixel_size_um": "c", "site": ""}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("x,y\n1.250,a", 1.25),
        ('x,y\n"0,750",a', 0.75),
        ("x;y\n\N{MINUS SIGN}1,5E-1;a", -0.15),
        ("x;y\n1,250;0,5", 1.25),
        ("x;y\n1.250;0.5", 1.25),
        *((f"x;y\n{text};a", 1200.25) for text in ("1,200.25", "1.200,25", "1\xa0200,25")),
        ("x\ty\n+12\ta", 12),
    ],
)
def test_a_number_may_have_a_decimal_comma(path, text, number):
    path.write_text(text)
    assert read_table(path, ["x"])[0].number("x") == number


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n"1,250",a', "line 2: x 1,250 could be 1250 or 1.25; write 1250 or 1,2500"),
        ("x;y\n1.250;a", "could be"),
        ("x;y\n1.250;0,5", "could be"),
        *((f"x;y\n{text};a", "plain number") for text in ("", "nan", "1e999", "1.234.5", "3 mm")),
    ],
)
def test_an_unclear_number_is_not_guessed(path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(path, ["x"])[0].number("x")


def write_workbook(path, hidden=(), edits=(), **sheets):
    book, packed = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(packed)
    with zipfile.ZipFile(packed) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            text = source.read(name).decode().replace("<v></v>", "<v />")
            for old, new in edits:
                text = text.replace(old, new)
            target.writestr(name, text)


TABLE = [["Margins"], [], [None, " X ", "Y"], [None, 1.25, "007"], [], [None, 2.0, " b", "note"]]


@pytest.mark.parametrize("edits", [(), [('ref="A1:D6"', 'ref="A1:B4"')]])
def test_a_workbook_gives_its_one_visible_table(path, edits):
    write_workbook(path, ["old"], edits, notes=[["x"]], old=TABLE, blank=[["x", "y"]], now=TABLE)
    first, second = read_table(path, ["x", "y"])
    assert (first.number("x"), first.cells["y"]) == (1.25, "007")
    assert (second.cells, second.place) == ({"x": "2", "y": "b"}, "sheet 'now' row 6")


def test_two_sheets_with_the_table_are_not_chosen_between(path):
    write_workbook(path, a=TABLE, b=TABLE)
    with pytest.raises(InputError, match="the sheets 'a' and 'b'"):
        read_table(path, ["x"])


def test_a_formula_gives_its_saved_value_or_an_error(path):
    sheet = [["x", "y"], ["=1+2", '=""']]
    write_workbook(path, a=sheet)
    with pytest.raises(InputError, match="a!A2 has no saved value"):
        read_table(path, ["x"])
    saved = [("1+2</f><v />", "1+2</f><v>3</v>"), ('<c r="B2"', '<c r="B2" t="str"')]
    write_workbook(path, edits=saved, a=sheet)
    assert read_table(path, ["x"])[0].cells == {"x": "3", "y": ""}


@pytest.mark.parametrize(
    ("content", "cause"), [(b"PK\x03\x04", "not an xlsx"), (b"\xd0\xcf\x11\xe0", "an xls or")]
)
def test_another_kind_of_workbook_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(path, ["x"])


@pytest.mark.parametrize("limit", [(reading, "MAX_BYTES"), (workbooks, "MAX_UNPACKED_BYTES")])
def test_a_table_past_the_limit_is_not_read(path, monkeypatch, limit):
    write_workbook(path, a=TABLE)
    monkeypatch.setattr(*limit, 10)
    with pytest.raises(InputError, match="at most"):
        read_table(path, ["x"])


def test_a_table_whose_end_is_zeros_is_not_taken_as_whole(path):
    path.write_bytes(b"x,y\n1,a" + bytes(20))
    with pytest.raises(InputError, match="cut short"):
        read_table(path, ["x"])


def test_a_row_far_down_is_refused_before_the_empty_ones_fill_memory(path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_CELLS", 10_000)
    write_workbook(path, edits=[('<row r="6"', '<row r="999999999"')], a=TABLE)
    with pytest.raises(InputError, match="may span at most"):
        read_table(path, ["x"])
