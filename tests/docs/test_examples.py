"""Each page's sh and python blocks run as written, in order, in a folder of their own."""

import functools
import re
import shlex

import pytest

import fastmargin as fm
from fastmargin.cli import build_parser, main
from fastmargin.confocal import synthetic as sites
from fastmargin.dce import demonstration as dce_demo
from fastmargin.duv import synthetic_cohort
from fastmargin.her2 import demonstration as her2_demo
from fastmargin.her2.nuclei import model as nuclei_model
from fastmargin.learning import settings
from fastmargin.networks import weights
from fastmargin.oct.tissue import demonstration as oct_demo
from fastmargin.oct.tissue import synthetic as specimens
from tests.docs import inputs, pages
from tests.her2.nuclei.made import dark_disc_model

# Commands that start so are not run. fastmargin's own are still parsed.
EXCUSED = {
    "make ": "it installs the package, or runs these tests",
    r"\. \.venv/bin/activate": "it changes the shell",
    "pip install": "it installs packages",
    "python -c 'import timm": "it downloads Xception",
    "cmake ": "`make test-install` builds and installs the library and the example",
    r"c\+\+ |\./client ": "tests/service builds and runs the client",
    r"(\w+=\w+ )?dask |fastmargin classify .* --scheduler ": "it needs other machines",
    "fastmargin compile": "it needs a GPU",
    "fastmargin bench": "it fills its time in fresh processes; tests/bench runs it briefly",
    "fastmargin .* (ucsb_breast|monuseg)/": "it needs that data set",
}
NOT_PROGRAMS = {"text", "csv", "c", "cmake"}

# These settings take these values, whatever their defaults and whatever an example asks for.
TINY = {"epochs": 1, "detector_epochs": 1, "input_px": 32, "crop_px": 32, "sub_image_mm": 0.4}
TINY |= {"patch_size": 100, "width": 2, "slices": 4, "region_px": 32, "quarter_px": 32}


def excuses(words):
    return [start for start in EXCUSED if re.match(start, shlex.join(words))]


def commands(page):
    shell = [text for language, text in pages.blocks(page) if language == "sh"]
    return [words for text in shell for words in pages.commands(text)]


def runs_something(page):
    has_python = any(language == "python" for language, _ in pages.blocks(page))
    return has_python or not all(map(excuses, commands(page)))


@pytest.fixture(scope="module")
def scaled_down(tmp_path_factory, tiny_options):
    """Tiny networks and cohorts in place of the real ones, and nothing to download."""
    monkeypatch = pytest.MonkeyPatch()
    checked = settings._checked

    def tiny(field, value):
        if field.name.endswith("network") and not field.metadata["choices"]:
            return tiny_options["feature_network"]
        return TINY.get(field.name, checked(field, value))

    monkeypatch.setattr(settings, "_checked", tiny)
    monkeypatch.setattr(
        weights, "_published", lambda _: tiny_options["feature_weights"].read_bytes()
    )
    dark_disc_model().save(stardist := tmp_path_factory.mktemp("published") / "stardist.fmm")
    monkeypatch.setattr(nuclei_model, "published_zip", lambda: stardist)

    write = synthetic_cohort._write
    monkeypatch.setattr(
        synthetic_cohort, "_write", lambda path, _, *rest, **more: write(path, 500, *rest, **more)
    )
    monkeypatch.setattr(sites, "write_cohort", functools.partial(sites.write_cohort, patients=5))
    for function in specimens.write_cohort, specimens.synthetic_specimen:
        monkeypatch.setattr(function, "__defaults__", ((64, 64),))
    monkeypatch.setattr(oct_demo, "_PATIENTS", 2)
    monkeypatch.setattr(her2_demo, "_IMAGES_EACH", 1)
    monkeypatch.setattr(dce_demo, "_PATIENTS", 12)
    monkeypatch.setattr(dce_demo, "_TESTED", 4)
    yield
    fm.release_engines()
    monkeypatch.undo()


@pytest.fixture(scope="module")
def slides(scaled_down, tmp_path_factory):
    """A table of slides, with a model of them beside it."""
    table = synthetic_cohort.write_cohort(tmp_path_factory.mktemp("slides"), slides=6, side=500)
    fm.duv.train(table).save(table.with_name("margin.fmm"))
    return table


@pytest.mark.parametrize("page", list(filter(runs_something, pages.PAGES)), ids=lambda p: p.name)
def test_the_examples_run(page, slides, tiny_options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare = {
        "oct": inputs.oct_,
        "confocal": inputs.confocal,
        "her2": lambda: inputs.her2(tiny_options["feature_weights"]),
        "dce": inputs.dce,
    }.get(page.stem, lambda: inputs.deep_uv(slides))
    variables = prepare() or {}
    if any(words[:2] == ["fastmargin", "train"] for words in commands(page)):
        (tmp_path / "margin.fmm").unlink()

    for language, text in pages.blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), variables)
        for words in pages.commands(text) if language == "sh" else ():
            if not excuses(words):
                assert words[0] == "fastmargin"
                assert main(words[1:]) == 0, shlex.join(words)


def test_an_excused_command_still_parses():
    excused = [words for page in pages.PAGES for words in commands(page) if excuses(words)]
    for words in excused:
        if "fastmargin" in words:
            build_parser().parse_args(words[words.index("fastmargin") + 1 :])
    assert {start for words in excused for start in excuses(words)} == set(EXCUSED)


def test_no_block_escapes_by_its_language():
    languages = {language for page in pages.PAGES for language, _ in pages.blocks(page)}
    assert languages - NOT_PROGRAMS == {"sh", "python"}
