import dataclasses
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score, roc_curve

import fastmargin as fm
from fastmargin import ops
from fastmargin.confocal import cart, evaluation, synthetic, training
from fastmargin.confocal.statistics import parameter_figures, rank_parameters
from fastmargin.confocal.tree import Node, Split, paper_tree
from fastmargin.io import model_file
from tests.confocal import drawn


def table_like(sites_table, name, edit):
    path = sites_table.with_name(name)
    path.write_text("\n".join(edit(sites_table.read_text().splitlines())))
    return path


@pytest.mark.parametrize("shift", [-1.5, 1.0])
def test_a_parameters_figures_agree_with_the_libraries(shift):
    random = np.random.default_rng(3)
    malignant = np.arange(400) < 120
    values = random.normal(10 + shift * malignant, 1 + malignant).round(1)
    found = parameter_figures("x", "all", values, malignant)
    lda = LinearDiscriminantAnalysis().fit(values[:, None], malignant)
    posterior = lda.decision_function(values[:, None])
    false, true, _ = roc_curve(malignant, posterior)
    welch = stats.ttest_ind(values[malignant], values[~malignant], equal_var=False)
    assert found.lda_cut == pytest.approx(-lda.intercept_[0] / lda.coef_[0, 0], rel=0.002)
    assert found.auc == pytest.approx(roc_auc_score(malignant, posterior))
    assert found.sensitivity + found.specificity - 1 == pytest.approx((true - false).max())
    assert found.sensitivity == pytest.approx(
        (shift * values[malignant] > shift * found.best_cut).mean()
    )
    assert found.welch_p == pytest.approx(welch.pvalue, rel=1e-6, abs=0)


def test_sites_laid_out_like_the_papers_give_the_papers_tree():
    leaves = [(9, 52, (3, 6.8), 0), (167, 15, (6.86, 30), 1), (3, 13, (12, 30), 2)]
    rows, malignant = [], []
    for benign, tumours, span, lumens in leaves:
        rows += [(value, lumens) for value in np.linspace(*span, benign + tumours)]
        evenly = np.round(np.arange(benign + tumours + 1) * tumours / (benign + tumours))
        malignant += (np.diff(evenly) > 0).tolist()
    inputs = np.array(rows)
    inputs[:61, 1] = 1
    tree = cart.fit_tree(inputs, np.array(malignant), ["ind_std_um", "lumen_count"])
    assert tree.split.cut == pytest.approx(6.83)
    assert tree == paper_tree(tree.split.cut)


@pytest.mark.parametrize(
    ("column", "meant"),
    [("Outlines", "ducts"), ("threshold", "duct_threshold"), ("Pixel size", "pixel_size_um")],
)
def test_a_misnamed_column_is_not_passed_over(sites_table, column, meant):
    def edit(lines):
        return [f"{lines[0]},{column}", *(f"{line},1" for line in lines[1:])]

    with pytest.raises(fm.InputError, match=f"name it '{meant}'"):
        fm.confocal.train(table_like(sites_table, "misnamed.csv", edit))


def test_a_split_that_is_pruned_away_leaves_its_parameter_to_another():
    # StdIND, lumens, benign sites and malignant ones. Under the cut, lumens change no label.
    cells = [(3, 0, 0, 40), (3, 1, 4, 10), (12, 0, 60, 0), (12, 1, 40, 0), (12, 4, 0, 8)]
    inputs = np.array([cell[:2] for cell in cells for _ in range(sum(cell[2:]))], float)
    malignant = np.concatenate([np.repeat([False, True], cell[2:]) for cell in cells])
    tree = cart.fit_tree(inputs, malignant, ["ind_std_um", "lumen_count"])
    assert tree.decide({"ind_std_um": 12, "lumen_count": 4}) == "malignant"


def test_a_site_whose_ducts_are_unknown_is_ranked_neither_with_ducts_nor_without(site):
    def measured(seed, lumen, ducts):
        image = site("fibrous")[seed : 400 + seed, :400].copy()
        drawn.ellipse(image, 200, 200, 150 + seed, level=drawn.WALL)
        drawn.ellipse(image, 200, 200, lumen, level=drawn.BACKGROUND)
        return fm.confocal.measure(image, pixel_size_um=0.75, ducts=ducts).sites[0]

    kinds = [(90, "auto"), (90, "none"), (90, "skip"), (1, "auto")]  # the last is unresolved
    sites = [measured(seed, *kind) for seed in (0, 9, 18, 27) for kind in kinds]
    ranked = rank_parameters(sites, np.arange(16) >= 8)
    counts = {(figures.group, figures.benign, figures.malignant) for figures in ranked}
    assert counts == {("all", 8, 8), ("with_ducts", 2, 2), ("without_ducts", 2, 2)}


@given(st.integers(0, 2**32 - 1), st.integers(2, 300))
def test_a_pruned_tree_keeps_the_papers_rules(seed, count):
    random, names = np.random.default_rng(seed), list(fm.confocal.PARAMETERS)[:12]
    inputs = random.normal(size=(count, len(names))).round(1)
    malignant = inputs[:, :6].sum(1) + random.normal(size=count) > 0
    tree = cart.fit_tree(inputs, malignant, names)
    splits = [node for node in tree.nodes() if node.split]
    leaves = [node for node in tree.nodes() if not node.split]
    assert len({node.split.parameter for node in splits}) == len(splits)
    assert sum(leaf.label == "malignant" for leaf in leaves) <= 3
    assert all(node.benign + node.malignant >= 10 for node in splits)
    assert not splits or all(leaf.benign + leaf.malignant >= 3 for leaf in leaves)
    assert all(len({n.label for n in node.nodes() if not n.split}) == 2 for node in splits)
    landed = [tree.leaves_for(dict(zip(names, row, strict=True)))[0] for row in inputs]
    for leaf in leaves:
        here = np.array([each is leaf for each in landed])
        assert (leaf.benign, leaf.malignant) == ((~malignant[here]).sum(), malignant[here].sum())


def test_a_trained_model_is_plain_json_and_classifies_unseen_sites(sites_table, site, tmp_path):
    model = fm.confocal.train(sites_table, delta=5)
    assert model.synthetic  # as its table says
    model.save(path := tmp_path / "sites.fmm")
    assert fm.confocal.Model.load(path) == model
    with zipfile.ZipFile(path) as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert json.loads(texts["fastmargin.json"])["kind"] == "confocal"
    assert "synthetic-1" not in texts["model.json"]
    for kind, label in (("invasive", "malignant"), ("adipose", "benign")):
        result = fm.confocal.classify(site(kind), path, pixel_size_um=0.75)
        assert (result.label, result.measurement.settings.delta) == (label, 5)


@pytest.mark.parametrize(
    ("kind", "tree", "message"),
    [
        ("duv", paper_tree(5), "of kind 'duv'"),
        ("confocal", Node(5, 1), "same label"),
        ("confocal", Node(5, 5, Split("height", 1, Node(5, 0), Node(0, 5))), "unknown parameter"),
        ("confocal", paper_tree(float("nan")), "damaged"),
    ],
)
def test_an_unusable_model_is_refused(tmp_path, kind, tree, message):
    content = vars(fm.confocal.PUBLISHED) | {"tree": tree}
    with (path := tmp_path / "bad.fmm").open("wb") as file:
        model_file.write_members(file, kind, {"model.json": model_file.encode(content)})
    with pytest.raises(fm.ModelError, match=message):
        fm.confocal.Model.load(path)


def test_validation_never_fits_to_what_it_tests(sites_table, monkeypatch):
    fitted = []
    fit, fit_cut = training.fit, cart.fit_cut
    monkeypatch.setattr(
        training, "fit", lambda e, s: fitted.append({x.file.patient for x in e}) or fit(e, s)
    )
    sizes = []
    monkeypatch.setattr(cart, "fit_cut", lambda v, m: sizes.append(len(v)) or fit_cut(v, m))
    found = fm.confocal.evaluate(sites_table, folds=3)
    assert sizes == [14] * 15 + [10] * 3
    assert [len(patients) for patients in fitted] == [2, 2, 2, 3]
    assert len({frozenset(patients) for patients in fitted}) == 4
    assert list(found.methods) == ["published", "cut_by_site", "cut_by_patient", "tree_by_patient"]
    assert found.methods["published"].figures.accuracy == 1
    assert found.methods["cut_by_site"].by_diagnosis["invasive"]["malignant"] == 3
    assert found.parameters[0].auc == 1


def test_leaving_out_the_site_that_sets_the_cut_can_miss_it(sites_table, site, monkeypatch):
    """As the paper found: the cut falls when the highest malignant value is left out."""
    model = fm.confocal.measure(site("fibrous"), pixel_size_um=0.75).sites[0]

    def sites_for(entries, *_):
        spreads = {True: iter([1, 1.1, 1.2, 1.3, 1.4, 6]), False: iter(range(8, 17))}
        values = [{**model.values, "ind_std_um": next(spreads[e.is_malignant])} for e in entries]
        return [dataclasses.replace(model, values=each) for each in values]

    monkeypatch.setattr(evaluation, "measure_entries", sites_for)
    methods = fm.confocal.evaluate(sites_table, folds=3).methods
    assert methods["published"].figures.sensitivity == 1
    assert methods["cut_by_site"].figures.sensitivity == pytest.approx(5 / 6)


def test_a_faulty_site_is_not_fitted_to_and_counts_as_wrong(sites_table, caplog):
    synthetic.write_image(sites_table.with_name("dark.tif"), np.ones((1000, 1000), np.uint8))
    table = table_like(
        sites_table,
        "anonymous.csv",
        lambda lines: [",".join(line.split(",")[:2]) for line in lines] + ["dark.tif,benign"],
    )
    found = fm.confocal.evaluate(table)
    assert "line 17: not fitted to: blank" in caplog.text
    assert found.tree.benign + found.tree.malignant == 15
    assert found.methods["published"].figures.specificity == pytest.approx(9 / 10)
    assert list(found.methods) == ["published", "cut_by_site", "tree_by_site"]


def test_the_tree_is_also_scored_without_the_rules_on_flaws(sites_table):
    method = fm.confocal.evaluate(sites_table, folds=3, min_lumen_um2=10_000).methods["published"]
    assert method.by_diagnosis["duct"]["indeterminate"] == 2  # the third's lumen is larger
    assert (method.figures.specificity, method.tree_alone.specificity) == (pytest.approx(7 / 9), 1)


def test_every_unusable_row_is_listed_before_any_is_measured(sites_table):
    from PIL import Image

    Image.new("L", (1000, 1000)).save(sites_table.with_name("bare.png"))
    synthetic.write_image(sites_table.with_name("wide.tif"), np.ones((1000, 2000), np.uint8))
    extra = ["bare.png,benign,p", "wide.tif,benign,p"]
    table = table_like(sites_table, "bad.csv", lambda lines: [*lines, *extra, lines[1]])
    with pytest.raises(fm.InputError, match=r"(?s)17.*no pixel size.*18.*crop.*19.*already"):
        fm.confocal.train(table)
    with pytest.raises(fm.InputError, match="needs 10 sites, not 5"):
        fm.confocal.train(table_like(sites_table, "few.csv", lambda lines: lines[:6]))


def test_a_row_can_give_its_own_outlines_and_threshold(sites_table):
    from fastmargin.confocal.cohort import measure_entries, read_entries

    ring = [[5, 5], [995, 5], [995, 995], [5, 995], [5, 5]]
    sites_table.with_name("all.geojson").write_text(
        json.dumps({"type": "Polygon", "coordinates": [ring]})
    )
    rows = ["synthetic-1-cribriform.tif,malignant,all.geojson,130", "synthetic-1-duct.tif,benign,,"]
    table = table_like(sites_table, "own.csv", lambda _: ["file,label,ducts,duct_threshold", *rows])
    entries = read_entries(table, "skip", None, None)
    first, second = measure_entries(entries, fm.confocal.Settings(), None, None, 1, False)
    assert (first.duct_threshold, len(first.ducts)) == (130, 1)
    assert first.values["lumen_count"] > 1
    assert second.flaws == ("ducts_not_assessed",)


def test_a_sweep_builds_one_tree_an_image_and_equals_separate_runs(sites_table, monkeypatch):
    table = table_like(sites_table, "pair.csv", lambda lines: [lines[0], lines[1], lines[4]])
    built, tree = [], ops.ComponentTree
    monkeypatch.setattr(ops, "ComponentTree", lambda *a, **k: built.append(1) or tree(*a, **k))
    tuning = fm.confocal.tune(table, {"delta": [2, 90], "max_area": [60, 500]}, min_diversity=0.3)
    assert len(built) == 2
    for trial in tuning.trials:
        found = fm.confocal.measure(
            table.with_name("synthetic-1-invasive.tif"),
            ducts="skip",
            min_diversity=0.3,
            **{trial.setting: trial.value},
        )
        assert trial.malignant == found.sites[0].values["area_fraction"]
    assert tuning.best == {"delta": 2, "max_area": 500}
    with pytest.raises(fm.InputError, match="cannot be swept"):
        fm.confocal.tune(table, {"min_nuclei": [5]})
