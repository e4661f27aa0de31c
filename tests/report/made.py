"""A result and an evaluation of each pipeline, from the smallest networks and cohorts."""

import fastmargin as fm
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.confocal import synthetic as sites
from fastmargin.dce import synthetic as studies
from fastmargin.her2 import synthetic as stains
from fastmargin.oct.tissue import synthetic as volumes
from tests.her2.nuclei.made import dark_disc_model, discs


def _network(folder):
    weights = write_seeded_weights("test_resnet", folder)
    return {"network": "test_resnet", "weights": weights, "epochs": 3, "precision": "fp32"}


def oct(folder):
    table = volumes.write_cohort(folder, 3, (160, 160))
    options = _network(folder) | volumes.READING | {"sub_image_mm": 0.5, "input_px": 32}
    options |= {"batch_size": 16, "learning_rate": 0.003}
    volume, _ = volumes.synthetic_specimen((170, 215), seed=40)
    with fm.oct.Classifier(fm.oct.train(table, **options), precision="fp32") as classifier:
        result = classifier.classify(volume, **volumes.READING)
    return result, fm.oct.evaluate(table, folds=3, **options | {"epochs": 2})


def her2(folder):
    table = stains.write_cohort(folder, 4, 2)
    model = fm.her2.train(table, **_network(folder), input_px=48, learning_rate=1e-3)
    with (
        fm.her2.NucleusDetector(
            dark_disc_model(), model_pixel_um=1.84, precision="fp32"
        ) as detector,
        fm.her2.Explainer(model, nuclei=detector, precision="fp32") as scorer,
    ):
        result = scorer.explain(stains.synthetic_slide(("03", "2.")), pixel_size_um=1.84)
    return result, fm.her2.evaluate_model(table, model)


def dce(folder):
    options = {"width": 2, "slices": 4, "region_px": 32, "quarter_px": 32, "precision": "fp32"}
    found = fm.dce.evaluate(
        studies.write_cohort(folder, 10), folds=2, epochs=2, detector_epochs=1, **options
    )
    return found.networks["rrcnn"].results[0], found


def confocal(folder):
    found = fm.confocal.evaluate(sites.write_cohort(folder, patients=3), folds=3)
    return fm.confocal.classify(found.entries[0].file.path), found


def nuclei(side=200):
    image, _, _ = discs(side, side)
    return fm.her2.detect_nuclei(image, dark_disc_model(), precision="fp32"), image
