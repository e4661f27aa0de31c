"""One study written in each format: DICOM by pydicom, and the rest by SimpleITK."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid

from fastmargin.io.mri import Grid

IDENTIFIERS = {
    "PatientName": "Quillfeather^Zenobia",
    "PatientID": "MRN90417733",
    "PatientBirthDate": "19570314",
    "AccessionNumber": "ACC55120987",
    "StudyInstanceUID": "1.2.826.0.1.3680043.8.498.777000111",
}
SECRETS = ("Quillfeather", "Zenobia", "90417733", "19570314", "55120987", "777000111")


def turned(voxels, grid, order=(0, 1, 2), flips=()):
    """The same volumes in space, with their last three axes stored otherwise."""
    steps, origin = grid.steps_mm.copy(), grid.origin_mm.copy()
    for axis in flips:
        voxels = np.flip(voxels, axis - 3)
        origin += (grid.shape[axis] - 1) * steps[axis]
        steps[axis] *= -1
    voxels = np.moveaxis(voxels, [axis - 3 for axis in order], (-3, -2, -1))
    return voxels, Grid(voxels.shape[-3:], steps[list(order)], origin)


def write_itk(path, voxels, grid):
    def image(array, is_vector=False):
        made = sitk.GetImageFromArray(np.ascontiguousarray(array), is_vector)
        made.SetSpacing(grid.spacing_mm[::-1].tolist())
        made.SetDirection((grid.steps_mm / grid.spacing_mm[:, None])[::-1].T.ravel().tolist())
        made.SetOrigin(grid.origin_mm.tolist())
        return made

    voxels = voxels.astype(np.uint8) if voxels.dtype == bool else voxels
    if voxels.ndim == 3:
        whole = image(voxels)
    elif path.suffix == ".nrrd":
        whole = image(np.moveaxis(voxels, 0, -1), True)
    else:
        whole = sitk.JoinSeries([image(each) for each in voxels])
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(whole, str(path))
    return path


def datasets(phases, grid, layout="series", tags=("AcquisitionTime",), rescaled=True):
    """`layout` is series (one for each phase), single (one for all) or enhanced."""
    if layout == "enhanced":
        return [_enhanced(phases, grid)]
    found = []
    for t, z in np.ndindex(phases.shape[:2]):
        # Series numbers run against time, and instance numbers say nothing.
        image = _header(uid.MRImageStorage, 9 - t if layout == "series" else 5, grid)
        pixels, *scale = _stored(phases[t, z], t + z if rescaled else 0)
        image.update(_plane(grid) | {"InstanceNumber": 1, "PixelData": pixels.tobytes()})
        image.RescaleSlope, image.RescaleIntercept = scale
        image.ImagePositionPatient = grid.position_mm((z, 0, 0)).round(4).tolist()
        times = {
            "AcquisitionTime": f"10{2 * t:02}00.5",
            "TemporalPositionIdentifier": t + 1,
            "TriggerTime": 90_000 * t,
            "AcquisitionNumber": t + 1,
        }
        image.update({tag: times[tag] for tag in tags})
        found.append(image)
    return found


def write_dicom(folder, images):
    """Under shuffled names."""
    folder.mkdir(exist_ok=True)
    for number, image in zip(
        np.random.default_rng(0).permutation(len(images)), images, strict=True
    ):
        image.save_as(folder / f"IM{number}", enforce_file_format=True)
    return folder


def _stored(plane, number):
    slope, intercept = (1, 0.5)[number % 2], -3 * (number % 5)
    return ((plane - intercept) / slope).astype("<u2"), slope, intercept


def _plane(grid):
    directions = grid.steps_mm / grid.spacing_mm[:, None]
    return {
        "ImageOrientationPatient": directions[[2, 1]].ravel().round(8).tolist(),
        "PixelSpacing": grid.spacing_mm[1:].tolist(),
        "SliceThickness": float(grid.spacing_mm[0]),
    }


def _item(**values):
    item = Dataset()
    item.update(values)
    return [item]


def _header(kind, series, grid):
    (image,) = _item(**IDENTIFIERS, SOPClassUID=kind, SOPInstanceUID=uid.generate_uid())
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.SeriesNumber, image.SeriesInstanceUID = series, f"1.2.3.{series}"
    image.Modality, image.ImageType = "MR", ["ORIGINAL", "PRIMARY", "M"]
    image.Rows, image.Columns = grid.shape[1:]
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 16, 16, 15, 0
    return image


def _enhanced(phases, grid):
    image, plane = _header(uid.EnhancedMRImageStorage, 5, grid), _plane(grid)
    orientation = _item(ImageOrientationPatient=plane.pop("ImageOrientationPatient"))
    image.SharedFunctionalGroupsSequence = _item(
        PlaneOrientationSequence=orientation, PixelMeasuresSequence=_item(**plane)
    )
    groups, frames = [], []
    for t, z in np.random.default_rng(1).permutation(list(np.ndindex(phases.shape[:2]))).tolist():
        pixels, slope, intercept = _stored(phases[t, z], t + z)
        frames.append(pixels.tobytes())
        position = grid.position_mm((z, 0, 0)).round(4).tolist()
        groups += _item(
            FrameContentSequence=_item(
                TemporalPositionIndex=t + 1, FrameAcquisitionDateTime=f"2020010110{t:02}00"
            ),
            PlanePositionSequence=_item(ImagePositionPatient=position),
            PixelValueTransformationSequence=_item(RescaleSlope=slope, RescaleIntercept=intercept),
        )
    image.PerFrameFunctionalGroupsSequence, image.NumberOfFrames = groups, len(groups)
    image.PixelData = b"".join(frames)
    return image
