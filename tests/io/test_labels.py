import hashlib
import os
import unicodedata

import pytest

from fastmargin import InputError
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
        CLEAN.replace("benign", "0.0").replace("malignant", '"1,0"'),
        CLEAN.replace("patient", "Patient ID"),
        CLEAN.replace("in/a b.png", "IN/A B.PNG"),
        CLEAN.replace("in/", "D:\\Study 2\\in\\"),
        CLEAN.replace("in/", "\\\\server\\share\\in\\"),
        CLEAN.replace("in/a b.png", '"""/Volumes/lab/in/a b.png"""'),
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
        ("file,label\n", "lists no image"),
        (CLEAN + "C:\\in\\c.png,benign,8", "line 4: there is no file C:.*nor one of that name"),
        (CLEAN + "in/é.png,benign,8", "line 4: the same image is malignant on line 3"),
        (CLEAN + "./in/é.png,1,9", "line 4: the same image is of patient 8 on line 3"),
        *(
            (CLEAN.replace("007", none), "line 2: the patient is not given")
            for none in ("", "N/A", "-", "#REF!")
        ),
        ("file,label,case,subject\nin/é.png,1,a,b", "the patient could be case or subject"),
    ],
)
def test_a_bad_table_names_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_all_problems_are_listed_at_once(read):
    with pytest.raises(InputError) as caught:
        read(CLEAN + "in/c.png,unsure,\n" + "in/d.png,1,8\n" * 20)
    lines = str(caught.value).splitlines()
    assert (lines[0], lines[-1]) == ("23 problems:", "  and 3 more")
    for line, cause in zip(lines[1:], ("patient", "'unsure'", "c.png"), strict=False):
        assert "line 4" in line
        assert cause in line


@pytest.fixture
def write(tmp_path):
    """Makes the files, each holding its own name unless given another content."""

    def write(*names, **contents):
        for name, content in ({name: name for name in names} | contents).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return tmp_path / "table"

    return write


def test_patients_that_differ_in_case_or_spaces_are_one(write):
    rows = "a,0,Case 7\nb,1,case7\nc,0,2.1\nd,0,2.10\ne,0,3\nf,0,03.0"
    files = read_labels(write(*"abcdef", table=f"file,label,patient\n{rows}"), BENIGN_OR_MALIGNANT)
    assert [file.group for file in files] == ["Case 7", "Case 7", "2.1", "2.10", "3", "3"]


def test_copies_are_found_by_content(write):
    table = write("a", "b", copy="a", table="file,label\na,0\nb,1\ncopy,0")
    a, b, copy = read_labels(table, BENIGN_OR_MALIGNANT)
    assert a.group == copy.group == hashlib.sha256(b"a").hexdigest() != b.group
    write(table="file,label,patient\na,0,p\nb,1,p\ncopy,0,q")
    with pytest.raises(InputError, match="line 4: the same image is of patient p on line 2"):
        read_labels(table, BENIGN_OR_MALIGNANT)


def test_images_that_differ_only_at_their_start_are_no_copies(write):
    table = write(a="a" + "0" * 99, b="b" + "0" * 99, table="file,label\na,0\nb,1")
    assert len(read_labels(table, BENIGN_OR_MALIGNANT)) == 2


def test_a_foreign_path_that_fits_two_files_is_refused(write):
    table = write("in/a", "a", table="file,label\nC:\\in\\a,0")
    with pytest.raises(InputError, match=r"line 2: C:.in.a could be .*in.a or "):
        read_labels(table, BENIGN_OR_MALIGNANT)


def test_a_label_may_be_absent_only_where_the_caller_allows_it(write):
    table = write("a", "b", "o/a.xml", table="file,label,Outlines,Site\na,,o\\a.xml,x\nb,0,,")
    a, b = read_labels(table, BENIGN_OR_MALIGNANT, label_from=["outlines"], optional=["age"])
    assert (a.label, b.label, a.row.cells["site"], a.row.cells["age"]) == ("", "benign", "x", "")
    assert a.row.path("outlines") == table.parent / "o/a.xml"
    write(table="file\na")
    with pytest.raises(InputError, match="line 2: the label ''"):
        read_labels(table, BENIGN_OR_MALIGNANT, label_from=["outlines"])
    assert read_labels(table, BENIGN_OR_MALIGNANT, labelled=False)[0].label == ""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_image_may_be_a_folder_but_not_an_empty_one_or_a_pipe(write):
    table = write("a/1.tif", "a/2.tif", "b/.DS_Store", table="file\na")
    assert len(read_labels(table, {}, labelled=False)[0].parts) == 2
    os.mkfifo(table.parent / "c")
    with pytest.raises(InputError, match=r"(?s)line 2: .* is empty.*line 3: .* is not a file"):
        read_labels(write(table="file\nb\nc"), {}, labelled=False)


@pytest.mark.parametrize(
    ("names", "patients"),
    [
        (["Normal/2.png", "Normal/10.png", "tumor/1.png"], [None] * 3),
        (["0/p/a.png", "0/q/a.png", "1/P/more/b.png"], ["p", "q", "p"]),
        (["1/0/a.png", "2/0/a.png", "2/1/a.png"], ["1", "2", "2"]),
    ],
)
def test_class_folders_may_lie_above_or_below_patients(write, names, patients):
    clutter = ["README.txt", "Normal/Thumbs.db", "__MACOSX/a.png", "tumor/._1.png", "0/a.geojson"]
    folder = write(*names, *clutter).parent
    files = read_labels(folder, BENIGN_OR_MALIGNANT, optional=["site"])
    assert [file.path for file in files] == [folder / name for name in names]
    assert [file.label for file in files] == ["benign", "benign", "malignant"]
    assert [(file.patient, file.row.cells["site"]) for file in files] == [(p, "") for p in patients]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["benign/a", "tumor/b", "dcis/c"], "dcis/c: the label 'dcis' is none of"),
        (["benign/a", "tumor/b", "c"], "c: the label '' is none of"),
        (["benign/p/a", "tumor/b"], "tumor/b: the patient is not given"),
        (["benign/a"], "no row is labelled malignant"),
        (["0/0/a", "0/1/b", "1/0/c"], "either level"),
    ],
)
def test_bad_class_folders_name_the_file(write, names, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(write(*names).parent, BENIGN_OR_MALIGNANT)


@pytest.mark.parametrize(
    ("table", "images", "patients"),
    [("duv_figures/patches.csv", 50, 2), ("ucsb_breast/labels.csv", 40, 7)],
)
def test_real_tables_read(shared, table, images, patients):
    files = read_labels(shared / "data" / table, BENIGN_OR_MALIGNANT)
    assert (len(files), len({file.patient for file in files})) == (images, patients)
