import csv
import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError
from fastmargin.io import tables
from fastmargin.io.labels import BENIGN_OR_MALIGNANT, read_labels

CLEAN = "file,label,patient\nin/a b.png,benign,007\nin/é.png,malignant,8\n"
EXPECTED = [("a b.png", "benign", "007"), ("é.png", "malignant", "8")]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    for name, _, _ in EXPECTED:
        (tmp_path / "in" / name).write_text(name)

    def read(content):
        path = tmp_path / "labels.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            (file.path.name, file.label, file.patient)
            for file in read_labels(path, BENIGN_OR_MALIGNANT)
        ]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Margins, 2026\n,,\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("file,label,patient", "File,LABEL,Patient").replace("benign", "Benign"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace("in/", ".\\in\\"),
        CLEAN.replace("benign", "0").replace("malignant", "Tumour"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("in/é", "file,label,patient\nin/é"),
        'note,patient,label,file\n"one, two\nthree",007,benign,in/a b.png\n,8,malignant,"in/é.png"',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, content):
    assert read(content) == EXPECTED


def test_patients_are_optional(read):
    assert read("file,label\nin/a b.png,normal\nin/é.png,1")[1] == ("é.png", "malignant", None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header row names the columns file and label"),
        (CLEAN.replace("label", "class"), "no header row"),
        (CLEAN.replace("patient", "Label"), "two columns are named 'label'"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("malignant", "benign"), "no row is labelled malignant"),
        (CLEAN + "in/é.png,,8", "line 4: the label '' is none of"),
        (CLEAN + ",benign,8", "line 4: the file is not named"),
        (CLEAN + "\nin/c.png,benign,8", "line 5: there is no file"),
        (CLEAN + "in/é.png,benign,Doe, J", "line 4: more cells than the header"),
        (CLEAN.replace("007", '"007'), "line 2: a quotation mark"),
    ],
)
def test_a_bad_table_names_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_table_past_the_limit_is_not_read(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="at most"):
        read(CLEAN)


cell = st.text('ab é,;\t|"\n0', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cell, cell)), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_any_cells_survive_any_separator(tmp_path, rows, separator, ending):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([("x", "y"), *rows])
    (tmp_path / "table.csv").write_bytes(text.getvalue().encode())
    found = tables.read_table(tmp_path / "table.csv", ("x", "y"))
    assert [(row.cells["x"], row.cells["y"]) for row in found] == rows
