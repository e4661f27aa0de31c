"""The cohort is synthetic: these show that the models can learn, not that they work on patients."""

import numpy as np
import pytest

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.dce import synthetic
from fastmargin.dce.cohort import read_cases
from fastmargin.dce.demonstration import REDUCED
from fastmargin.dce.settings import NETWORKS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """What the command made, caught on its way to the reports."""
    made, run = [], fm.dce.demo
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fm.dce, "demo", lambda *a, **k: made.append(run(*a, **k)) or made[0])
        assert main(["dce", "demo", "-o", str(tmp_path_factory.mktemp("demo"))]) == 0
    return made[0]


def test_all_that_the_demo_writes_is_marked_synthetic(demo):
    folder = demo.table.parent
    assert all(path.name.startswith("synthetic") for path in folder.iterdir())
    assert ["SYNTHETIC" in page.read_text() for page in folder.rglob("*.html")] == [True] * 4


@pytest.mark.parametrize("name", NETWORKS)
def test_each_model_learns(demo, name):
    assert demo.evaluation.networks[name].test.auc >= 0.9


def test_the_detector_finds_the_lesions(demo):
    found = demo.evaluation.networks["detection-transfer"]
    assert found.box_overlap > 0.6
    assert not any(result.reason for result in found.results)


def test_without_a_mask_the_wrong_side_or_slice_gets_no_label(demo):
    model = demo.models["detection-transfer"]
    tested = demo.evaluation.networks["detection-transfer"].results
    with fm.dce.Predictor(model, precision="fp32") as predictor:
        for entry, masked in zip(read_cases(demo.table)[-len(tested) :], tested, strict=True):
            facts, study = masked.prepared.facts, entry.case.study
            side, centre = facts.side, facts.centre_slice
            other = "left" if side == "right" else "right"
            found = predictor.predict(study, side=side, centre_slice=centre)
            assert (found.label, found.score) == (masked.label, pytest.approx(masked.score))
            assert predictor.predict(study, side=other, centre_slice=centre).reason == "other_side"
            assert predictor.predict(study, side=side, centre_slice=1).reason == "no_enhancement"


def test_shuffled_labels_teach_nothing(tmp_path):
    table = synthetic.write_cohort(tmp_path, 130, tested=100, seed=1000)
    header, *rows = (line.split(",") for line in table.read_text().split())
    for row, label in zip(
        rows, np.random.default_rng(0).permutation([r[2] for r in rows]), strict=True
    ):
        row[2] = label
    table.write_text("\n".join(map(",".join, [header, *rows])))
    found = fm.dce.evaluate(table, cache=False, precision="fp32", **REDUCED)
    # By chance alone, the AUC of 100 cases has a deviation of 0.06.
    assert [each.test.auc for each in found.networks.values()] == pytest.approx([0.5] * 3, abs=0.15)


@pytest.mark.parametrize("name", NETWORKS)
def test_at_full_size_each_model_takes_a_step_and_predicts(tmp_path, name):
    table = synthetic.write_cohort(tmp_path, 4)
    model = fm.dce.train(table, network=name, epochs=1, detector_epochs=1)
    assert (model.settings.width, model.preparation) == (64, fm.dce.Preparation())
    result = fm.dce.predict(read_cases(table)[0].case, model)
    assert 0 < result.score < 1
