import contextlib
import itertools
import traceback

import nibabel
import nrrd
import numpy as np
import pytest
import scipy.io
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

import fastmargin as fm
from fastmargin.io.mri import Grid, read_mask, read_study
from fastmargin.io.mri.grid import upright
from tests.dce.studies import SECRETS, datasets, turned, write_dicom, write_itk

PHASES = np.random.default_rng(0).integers(0, 999, (5, 5, 6, 8)).astype(np.int16)
GRID = Grid((5, 6, 8), np.array([[0, 0, 3], [0, 1.5, 0], [0.5, 0, 0.0]]), np.array([-9, 4, 20.0]))


def assert_reads(source, expected=PHASES, **options):
    found = read_study(source, 4, **options)
    np.testing.assert_array_equal(found.voxels, expected[:4])
    assert found.grid.matches(GRID)


def refusal(read, *arguments, **options):
    with pytest.raises(fm.InputError) as caught:
        read(*arguments, **options)
    whole = "".join(traceback.format_exception(caught.value))
    assert not any(secret in whole for secret in SECRETS)
    return str(caught.value)


def written(form, folder, phases, grid):
    if form in ("series", "single", "enhanced"):
        return write_dicom(folder / form, datasets(phases, grid, form))
    if form.startswith("."):
        return write_itk(folder / f"whole{form}", phases, grid)
    for name, phase in zip(("pre", "post1", "post2", "post3"), phases, strict=True):
        write_itk(folder / "parts" / f"dyn_{name}.{form}", phase, grid)
    return folder / "parts"


@pytest.mark.parametrize(
    ("form", "order", "flips"),
    [
        ("series", (0, 1, 2), (0,)),
        ("single", (0, 2, 1), (1, 2)),
        ("enhanced", (0, 1, 2), (0, 2)),
        (".nii.gz", (2, 0, 1), (1,)),
        (".nrrd", (1, 2, 0), (0, 1, 2)),
        ("nii", (0, 1, 2), (2,)),
        ("nrrd", (0, 2, 1), (0,)),
    ],
)
def test_every_format_prepares_to_the_same_tensors(tmp_path, study, case_of, form, order, flips):
    how = fm.dce.Preparation(slices=6)
    source = written(form, tmp_path, *turned(study.phases, study.grid, order, flips))
    mask = write_itk(tmp_path / "lesion.nrrd", *turned(study.mask, study.grid, (2, 1, 0), (1, 2)))
    found = fm.dce.prepare_case(fm.dce.Case(source, mask), how)
    expected = fm.dce.prepare_case(case_of(), how)
    assert found.facts == expected.facts
    for name, array in expected.to_arrays().items():
        np.testing.assert_array_equal(found.to_arrays()[name], array, name)


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), st.floats(-30, 30))
def test_any_storage_of_a_tilted_volume_comes_upright(order, flips, degrees):
    steps = Rotation.from_euler("x", degrees, degrees=True).apply(GRID.steps_mm)
    tilted = Grid(GRID.shape, steps, GRID.origin_mm)
    voxels, grid = turned(PHASES, tilted, order, flips)
    found = upright(voxels, grid.steps_mm, grid.origin_mm)
    np.testing.assert_array_equal(found.voxels, PHASES)
    assert found.grid.matches(tilted)


def test_oblique_dicom_lies_where_itk_puts_it(tmp_path):
    steps = Rotation.from_euler("xyz", (10, -15, 20), degrees=True).apply(GRID.steps_mm)
    images = datasets(PHASES[:1], Grid(GRID.shape, steps, GRID.origin_mm), rescaled=False)
    folder = write_dicom(tmp_path, images)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    ours = read_study(folder, 1)
    np.testing.assert_array_equal(ours.voxels[0], sitk.GetArrayFromImage(theirs))
    corner = theirs.TransformIndexToPhysicalPoint((7, 5, 4))
    assert ours.grid.position_mm((4, 5, 7)) == pytest.approx(corner, abs=1e-3)


@pytest.mark.parametrize(
    "tag", ["AcquisitionTime", "TemporalPositionIdentifier", "TriggerTime", "AcquisitionNumber"]
)
def test_any_vendors_tag_orders_a_single_series(tmp_path, tag):
    assert_reads(write_dicom(tmp_path, datasets(PHASES, GRID, "single", [tag])))


def test_the_phase_before_contrast_may_have_a_series_to_itself(tmp_path):
    before = datasets(PHASES[:1], GRID)
    after = datasets(PHASES[1:], GRID, "single", ["TemporalPositionIdentifier"])
    for image in after:
        image.AcquisitionTime = "100400"
    assert_reads(write_dicom(tmp_path, before + after))


def test_other_series_copies_and_clutter_are_passed_over(tmp_path):
    dynamic, others = datasets(PHASES, GRID), datasets(PHASES * 0, GRID)
    for number, image in enumerate(others):
        image.SeriesNumber += 100
        if number < 5:
            image.EchoTime = 90
        else:
            image.ImageType = ["DERIVED", "PRIMARY", "SUB"]
    (tmp_path / "notes.txt").write_text("exported")
    assert_reads(write_dicom(tmp_path, dynamic + others + dynamic[:3]))


def test_compressed_pixels_are_decoded(tmp_path):
    images = datasets(PHASES, GRID)
    for image in images:
        image.compress(uid.RLELossless)
    assert_reads(write_dicom(tmp_path, images))


def test_series_with_no_times_take_their_order_from_the_user(tmp_path):
    folder = write_dicom(tmp_path, datasets(PHASES, GRID, tags=()))
    assert "order of the phases is ambiguous" in refusal(read_study, folder, 4)
    assert_reads(folder, series=[9, 8, 7, 6])
    assert "no series 3" in refusal(read_study, folder, 4, series=[3])


def test_chosen_series_that_share_a_number_are_ordered_by_time(tmp_path):
    images = datasets(PHASES, GRID)
    for image in images[5:]:
        image.SeriesNumber = 2
    assert_reads(write_dicom(tmp_path, images), series=[9, 2])
    assert "twice" in refusal(read_study, tmp_path, 4, series=[9, 9, 2])


def test_philips_series_come_to_one_scale(tmp_path):
    images = datasets(PHASES, GRID, rescaled=False)
    for k, (image, plane) in enumerate(zip(images, PHASES.reshape(-1, 6, 8), strict=True)):
        scale = 2 ** (k // 5)
        image.PixelData, image.RescaleSlope = (plane * scale).tobytes(), 1.5
        image.private_block(0x2005, "Philips MR Imaging DD 001", True).add_new(0x0E, "FL", scale)
    assert_reads(write_dicom(tmp_path, images))


def test_an_image_type_of_one_word_is_understood(tmp_path):
    images = datasets(PHASES, GRID)
    for image in images:
        image.ImageType = "SUB"
    assert "subtractions" in refusal(read_study, write_dicom(tmp_path, images), 4)


@pytest.mark.parametrize("form", ["single", "enhanced", ".nii", ".nrrd"])
def test_a_damaged_header_gives_a_study_or_our_own_error_and_is_never_quoted(
    tmp_path, form, caplog, recwarn
):
    source = written(form, tmp_path, PHASES[:4, :2], Grid((2, 6, 8), GRID.steps_mm, GRID.origin_mm))
    file, rng = source / "IM0" if source.is_dir() else source, np.random.default_rng(0)
    whole = np.frombuffer(file.read_bytes(), np.uint8)
    for _ in range(40):
        changed = whole.copy()
        changed[rng.integers(0, min(len(whole), 900), 2)] = rng.integers(0, 256, 2)
        file.write_bytes(changed)
        with contextlib.suppress(fm.FastMarginError):
            assert np.isfinite(read_study(source, 4).grid.spacing_mm).all()
    assert not caplog.records
    assert not recwarn.list


def test_complex_voxels_are_refused(tmp_path):
    nibabel.Nifti1Image(PHASES.T.astype(np.complex64), np.eye(4)).to_filename(tmp_path / "a.nii")
    assert "real numbers" in refusal(read_study, tmp_path / "a.nii", 4)


def test_midnight_needs_a_date(tmp_path):
    images = datasets(PHASES[:4], GRID)
    for k, image in enumerate(images):
        image.AcquisitionTime = ("235700", "235900", "000100", "000300")[k // 5]
    assert "ambiguous" in refusal(read_study, write_dicom(tmp_path, images), 4)
    for k, image in enumerate(images):
        image.AcquisitionDate = "20200101" if k < 10 else "20200102"
    assert_reads(write_dicom(tmp_path, images))


@pytest.mark.parametrize(
    ("layout", "lost", "cause"),
    [
        ("series", [7], "slices are missing from phase 2"),
        ("series", [9], "phase 2 is not on the grid"),
        ("single", [7], "slices are missing from series 5"),
        ("single", range(2, 25, 5), "slices are missing from phase 1"),
        ("single", [*range(1, 25, 5), *range(3, 25, 5)], "slices are missing from phase 1"),
        ("series", range(15, 25), "too few phases: 3"),
        ("single", range(5), "a phase is missing"),
        ("series", range(5, 10), "a phase is missing"),
    ],
)
def test_what_is_missing_is_named(tmp_path, layout, lost, cause):
    images = datasets(PHASES, GRID, layout, ["TemporalPositionIdentifier"])
    folder = write_dicom(tmp_path, [each for k, each in enumerate(images) if k not in lost])
    assert cause in refusal(read_study, folder, 4)


@pytest.mark.parametrize(
    ("tag", "value", "cause"),
    [
        ("TemporalPositionIdentifier", 9, "temporal position disagree"),
        ("PatientID", "another", "more than one study or patient"),
        ("FlipAngle", 25, "cannot be subtracted"),
    ],
)
def test_a_phase_that_does_not_belong_is_refused(tmp_path, tag, value, cause):
    images = datasets(PHASES, GRID, "single", ["AcquisitionTime", "TemporalPositionIdentifier"])
    for image in images[:5]:
        setattr(image, tag, value)
    assert cause in refusal(read_study, write_dicom(tmp_path, images), 4)


@pytest.mark.parametrize("form", ["enhanced", ".nii", ".nii.gz", ".nrrd"])
def test_a_truncated_file_is_refused(tmp_path, form):
    source = written(form, tmp_path, PHASES[:4], GRID)
    file = source / "IM0" if source.is_dir() else source
    file.write_bytes(file.read_bytes()[:-200])
    assert "truncated" in refusal(read_study, source, 4)


def test_a_parsers_complaint_quotes_no_header(tmp_path):
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\ndimension: {SECRETS[0]}\n\n")
    assert "corrupt" in refusal(read_study, tmp_path / "a.nrrd", 4)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (("early", "late", "mid", "native"), "ambiguous"),
        (("t0", "t1", "t3", "t4"), "a phase is missing"),
        (("post1", "post2", "post3", "post4"), "before contrast is missing"),
        (("pre", "sub1", "sub2", "sub3"), "named as subtractions"),
        (("sub1_t0", "sub1_t1", "sub1_t2"), "too few phases: 3"),
        (("t1", "t2", "t3", "mask"), "too few phases: 3"),
    ],
)
def test_file_names_must_settle_the_order(tmp_path, names, cause):
    for name, phase in zip(names, PHASES, strict=False):
        write_itk(tmp_path / f"{name}.nii", phase, GRID)
    assert cause in refusal(read_study, tmp_path, 4)


def test_a_file_that_does_not_tell_left_from_right_is_refused(tmp_path):
    nibabel.Nifti1Image(PHASES.T, None).to_filename(tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "a.nrrd"), PHASES.T)
    for name in ("a.nii", "a.nrrd"):
        assert "which way the patient lies" in refusal(read_study, tmp_path / name, 4)


@pytest.mark.parametrize("shared_layers", [True, False])
def test_a_cropped_layered_segmentation_on_a_finer_grid_lands_in_place(tmp_path, shared_layers):
    layers = np.zeros((2, 6, 6, 9), np.uint8)
    layers[0], layers[1, :3, :, 3:] = 1, 2
    header = {
        "space": "right-anterior-superior",
        "space directions": np.vstack([[np.nan] * 3, GRID.steps_mm / 3 * (-1, -1, 1)]),
        "space origin": GRID.position_mm(np.subtract((1, 2, 3), 1 / 3)) * (-1, -1, 1),
        "kinds": ["list", "domain", "domain", "domain"],
    }
    for k, name in enumerate((SECRETS[0], "Lesion")):
        header |= {f"Segment{k}_ID": f"Segment_{k}", f"Segment{k}_Name": name}
        if shared_layers:
            header |= {f"Segment{k}_Layer": k, f"Segment{k}_LabelValue": k + 1}
    nrrd.write(str(path := tmp_path / "a.seg.nrrd"), layers, header)
    expected = np.zeros(GRID.shape, bool)
    expected[1, 2:4, 4:6] = True
    for segment in ("lesion", 2):
        np.testing.assert_array_equal(read_mask(path, GRID, segment), expected)
    assert "2 segments" in refusal(read_mask, path, GRID)


def test_a_mask_that_is_empty_mixed_or_elsewhere_is_refused(tmp_path):
    ones, path = np.ones(GRID.shape, np.uint8), tmp_path / "mask.nii"
    assert "empty" in refusal(read_mask, write_itk(path, 0 * ones, GRID), GRID)
    assert "values 1, 2" in refusal(read_mask, write_itk(path, PHASES[0] % 3, GRID), GRID)
    np.testing.assert_array_equal(read_mask(path, GRID, 2), PHASES[0] % 3 == 2)
    for shift_mm in (6, 500):
        moved = Grid(GRID.shape, GRID.steps_mm, GRID.origin_mm + np.array([0, 0, shift_mm]))
        assert "misses the image" in refusal(read_mask, write_itk(path, ones, moved), GRID)


def test_a_real_breast_mri_and_its_mask_read_as_itk_reads_them(shared):
    folder = shared / "data/mri_pyradiomics_breast1"
    found = read_study(folder / "breast1_image.nrrd", 1)
    theirs = sitk.GetArrayFromImage(sitk.ReadImage(folder / "breast1_image.nrrd"))
    np.testing.assert_array_equal(found.voxels[0], theirs)
    assert found.grid.spacing_mm == pytest.approx((2.1, 0.664, 0.664), abs=1e-3)
    assert found.grid.origin_mm == pytest.approx((-116.543, -48.145, 9.45), abs=1e-3)
    mask = read_mask(folder / "breast1_label.nrrd", found.grid)
    assert mask.sum() == 143
    assert theirs[mask].mean() > 1.5 * theirs.mean()


def test_real_slicer_segments_lie_where_itk_puts_them(shared):
    folder = shared / "data/slicer_seg_nrrd"

    def itk(name):
        return sitk.GetArrayFromImage(sitk.ReadImage(folder / name))[:, ::-1, ::-1]

    ct = read_study(folder / "CTChest4.nrrd", 1)
    np.testing.assert_array_equal(ct.voxels[0], itk("CTChest4.nrrd"))
    assert ct.grid.spacing_mm == pytest.approx((10, 3.047, 3.047), abs=1e-3)
    plain, layered = "Segmentation.seg.nrrd", "SegmentationOverlapping.seg.nrrd"
    for name, (segment, value) in itertools.product((plain, layered), (("ribs", 1), (5, 5))):
        found = read_mask(folder / name, ct.grid, segment)
        np.testing.assert_array_equal(found, itk(plain) == value)
    sphere = read_mask(folder / layered, ct.grid, "overlapping sphere")
    np.testing.assert_array_equal(sphere, itk(layered)[..., 1] == 1)


@pytest.mark.parametrize("form", ["single", ".nii.gz", ".nrrd"])
def test_a_real_dynamic_slice_keeps_its_values_and_its_order(shared, tmp_path, form):
    """The file has no geometry, so it is given one."""
    stored = scipy.io.loadmat(shared / "data/dce_dcemrijl_invivo/invivo.mat")["DCEdata"]
    phases = (stored * 20_000 / stored.max()).astype(np.int16)[:, None]
    grid = Grid(phases.shape[1:], GRID.steps_mm, GRID.origin_mm)
    found = read_study(written(form, tmp_path, *turned(phases, grid, flips=(1,))), 25)
    np.testing.assert_array_equal(found.voxels, phases)
    assert found.grid.matches(grid)
