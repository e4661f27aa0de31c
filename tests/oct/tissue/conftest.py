"""A cohort of 4 mm specimens in 0.5 mm sub-images, and timm's smallest ResNet."""

import pytest

import fastmargin as fm
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.oct.tissue import synthetic


@pytest.fixture(scope="session")
def reading():
    return synthetic.READING


@pytest.fixture(scope="session")
def oct_table(tmp_path_factory):
    return synthetic.write_cohort(tmp_path_factory.mktemp("oct"), 3, (160, 160))


@pytest.fixture(scope="session")
def quick(tmp_path_factory, reading):
    return reading | {
        "network": "test_resnet",
        "weights": write_seeded_weights("test_resnet", tmp_path_factory.mktemp("weights")),
        "sub_image_mm": 0.5,
        "input_px": 32,
        "epochs": 2,
        "batch_size": 16,
        "learning_rate": 0.003,
        "precision": "fp32",
        "threads": 1,
    }


@pytest.fixture(scope="session")
def oct_model(oct_table, quick):
    return fm.oct.train(oct_table, **quick | {"epochs": 12})


@pytest.fixture(scope="session")
def oct_classifier(oct_model):
    with fm.oct.Classifier(oct_model, precision="fp32", threads=1) as warm:
        yield warm


@pytest.fixture(scope="session")
def unseen():
    """A volume of no whole number of sub-images, and its mask."""
    volume, mask = synthetic.synthetic_specimen((170, 215), seed=40)
    volume.flags.writeable = False
    return volume, mask


@pytest.fixture(scope="session")
def oct_result(oct_classifier, unseen, reading):
    return oct_classifier.classify(unseen[0], **reading)


@pytest.fixture(scope="session")
def evaluation(oct_table, quick):
    return fm.oct.evaluate(oct_table, folds=3, **quick)


@pytest.fixture
def edited_table(oct_table):
    """Writes a table of the given rows, in which {1} is the first specimen's volume and mask."""

    def write(*rows, header="file,outlines,patient"):
        pairs = [f"synthetic-{n}.npy,synthetic-{n}-mask.png" for n in range(4)]
        path = oct_table.with_name("edited.csv")
        path.write_text("\n".join([header, *rows]).format(*pairs))
        return path

    return write
