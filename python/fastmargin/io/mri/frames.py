"""What DICOM headers say of each MR frame, whether it has a file of its own or not."""

import contextlib
import datetime
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.failures import damaged, version_of

with needs_extra("dce", "reading DICOM"):
    from pydicom import Dataset, dcmread, uid
    from pydicom.errors import InvalidDicomError
    from pydicom.valuerep import DA, DT, TM

_MR = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
_DAY_S = 86_400
_PHILIPS_SCALE_SLOPE = 0x2005, 0x0E, "Philips MR Imaging DD 001"


@dataclass(frozen=True)
class Frame:
    path: Path
    index: int  # in its file
    # These three are hashes, which serve only to tell alike from unlike.
    study: int
    series: int
    instance: int
    series_number: int | None
    kind: tuple[str, ...]  # its image type
    shape: tuple[int, int]
    spacing_mm: tuple[float, ...]  # between rows, and between columns
    orientation: tuple[float, ...]  # the direction along a row, then that down a column
    position_mm: tuple[float, ...]
    thickness_mm: float
    contrast: tuple[float, float, float]  # TE and TR in ms, and the flip angle; 0 where absent
    slope: float
    intercept: float
    dtype: str  # that holds its values once rescaled
    times: dict[str, float | None]  # each tag that may give the order of the phases


def frames_of(path: Path) -> list[Frame]:
    """None, if the file is no MR image in the patient's space."""
    try:
        header = dcmread(path, stop_before_pixels=True)
    except InvalidDicomError:
        if path.suffix.lower() in (".dcm", ".ima"):
            version_of(path)
            raise damaged("it has no DICOM header") from None
        return []
    if header.get("SOPClassUID", header.file_meta.get("MediaStorageSOPClassUID")) not in _MR:
        return []
    if "Rows" not in header:
        raise damaged("its header ends early")
    shared = header.get("SharedFunctionalGroupsSequence") or []
    groups = header.get("PerFrameFunctionalGroupsSequence")
    if not groups and int(header.get("NumberOfFrames") or 1) > 1:
        raise InputError("it has several frames, but does not say where each lies")
    owners = [[group, *shared] for group in groups] if groups else [[]]
    names = ("StudyInstanceUID", "PatientID"), ("SeriesInstanceUID", "SeriesNumber")
    keys = [_hashed(header, *each) for each in (*names, ("SOPInstanceUID",))]
    frames = (_frame(path, index, keys, header, each) for index, each in enumerate(owners))
    return [frame for frame in frames if frame]


def _frame(
    path: Path, index: int, keys: list[int], header: Dataset, groups: list[Dataset]
) -> Frame | None:
    def value(macro: str, name: str, classic: str | None = None) -> Any:
        """The frame's own, or else that shared by all frames, or else the file's."""
        for group in groups:
            if (items := group.get(macro)) and (found := items[0].get(name)) is not None:
                return found
        return header.get(classic or name)

    position = value("PlanePositionSequence", "ImagePositionPatient")
    orientation = value("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing")
    if not (position and orientation and spacing):
        return None
    content, timing = "FrameContentSequence", "MRTimingAndRelatedParametersSequence"
    rescale = "PixelValueTransformationSequence"
    slope, intercept = _comparable(
        header,
        float(value(rescale, "RescaleSlope") or 1),
        float(value(rescale, "RescaleIntercept") or 0),
    )
    is_plain = (slope, intercept, header.BitsAllocated) == (1, 0, 16)
    kind = value("MRImageFrameTypeSequence", "FrameType", "ImageType") or ()
    moment = value(content, "FrameAcquisitionDateTime", "AcquisitionDateTime")
    return Frame(
        path=path,
        index=index,
        study=keys[0],
        series=keys[1],
        instance=hash((keys[2], index)),
        series_number=None if (number := header.get("SeriesNumber")) is None else int(number),
        kind=(kind,) if isinstance(kind, str) else tuple(kind),
        shape=(header.Rows, header.Columns),
        spacing_mm=_finite(spacing, 2),
        orientation=_finite(orientation, 6),
        position_mm=_finite(position, 3),
        thickness_mm=float(value("PixelMeasuresSequence", "SliceThickness") or 0),
        contrast=(
            float(value("MREchoSequence", "EffectiveEchoTime", "EchoTime") or 0),
            float(value(timing, "RepetitionTime") or 0),
            float(value(timing, "FlipAngle") or 0),
        ),
        slope=slope,
        intercept=intercept,
        dtype=("int16" if header.PixelRepresentation else "uint16") if is_plain else "float32",
        times={
            "acquisition time": _clock_s(moment, header),
            "temporal position": _number(
                value(content, "TemporalPositionIndex", "TemporalPositionIdentifier")
            ),
            "trigger time": _number(header.get("TriggerTime")),
            "acquisition number": _number(header.get("AcquisitionNumber")),
        },
    )


def _comparable(header: Dataset, slope: float, intercept: float) -> tuple[float, ...]:
    """Philips rescales each series for display; its private slope gives one scale to them all."""
    with contextlib.suppress(KeyError):
        if private := header.get_private_item(*_PHILIPS_SCALE_SLOPE).value:
            slope, intercept = 1 / private, intercept / (slope * private)
    return _finite((slope, intercept), 2)


def _finite(values: Any, count: int) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise damaged("its geometry or its rescale is not valid")
    return numbers


def _hashed(header: Dataset, *names: str) -> int:
    """Of values not yet parsed, which is quicker."""
    items = (header.get_item(name) for name in names)
    return hash(tuple(None if item is None else str(item.value) for item in items))


def _number(value: Any) -> float | None:
    return None if value is None or value == "" else float(value)


def _clock_s(moment: str | None, header: Dataset) -> float | None:
    with contextlib.suppress(ValueError):  # de-identification leaves all sorts in these tags
        day: datetime.date | None
        time: datetime.time | datetime.datetime | None
        if moment:
            day = time = DT(moment)
        else:
            day, time = DA(header.get("AcquisitionDate")), TM(header.get("AcquisitionTime"))
        if time is not None:
            seconds = 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
            return float(seconds + (day.toordinal() * _DAY_S if day else 0))
    return None
