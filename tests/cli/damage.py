"""What can be wrong with a file. Each function turns a good file's bytes into a bad one's."""

import io
import struct
import zlib

import numpy as np
import safetensors.numpy
import tifffile
from PIL import Image

from fastmargin.io import model_file

VAST = 2_000_000  # along each side


def _saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def _vast_png(good):
    header = b"IHDR" + struct.pack(">II", VAST, VAST) + good[24:29]
    return good[:12] + header + struct.pack(">I", zlib.crc32(header)) + good[33:]


def _vast_tiff(good):
    with tifffile.TiffFile(file := io.BytesIO(good)) as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(VAST)
    return file.getvalue()


def _vast_npy(good):
    header = {"descr": "<f4", "fortran_order": False, "shape": (VAST, VAST, 500)}
    return _saved(np.lib.format.write_array_header_1_0, header) + good[128:]


def _nifti(change):
    def changed(good):
        import nibabel

        image = nibabel.Nifti1Image.from_bytes(good)
        return nibabel.Nifti1Image(change(image.get_fdata(dtype="f4")), image.affine).to_bytes()

    return changed


def _tensors(change):
    return lambda good: safetensors.numpy.save(
        {name: change(each) for name, each in safetensors.numpy.load(good).items()}
    )


def _stack(_):
    return _saved(tifffile.imwrite, np.ones((5, 7, 9, 11), np.uint8), photometric="minisblack")


def _nan_tiff(_):
    return _saved(tifffile.imwrite, np.full((400, 400, 3), np.nan, np.float32), photometric="rgb")


_ANY = {
    "empty": lambda good: b"",
    "truncated": lambda good: good[: len(good) // 2],
    "mislabelled": lambda good: b"<html><body>Please sign in</body></html>\n",
}
_IMAGE = {"shape": _stack, "nan": _nan_tiff}
_BY_SUFFIX = {
    "png": _IMAGE | {"vast": _vast_png},
    "tif": _IMAGE | {"vast": _vast_tiff},
    "npy": {
        "vast": _vast_npy,
        "shape": lambda good: _saved(np.save, np.ones((5, 6, 7, 8))),
        "nan": lambda good: _saved(np.save, np.load(io.BytesIO(good)) * np.float32("nan")),
    },
    "nii": {
        "vast": lambda good: good[:42] + struct.pack("<3h", *[32_000] * 3) + good[48:],
        "shape": _nifti(lambda voxels: voxels.reshape(*voxels.shape[:2], -1)[..., 0]),
        "nan": _nifti(lambda voxels: voxels * np.nan),
    },
    "csv": {
        "truncated": lambda good: good[: good.rindex(b"\n") + 3],
        "mislabelled": lambda good: _saved(Image.new("L", (9, 9)).save, "PNG"),
        "shape": lambda good: good.splitlines()[0],
        "foreign": lambda good: b"file,x_mm,y_mm\nnet.safetensors,0,0\n",
    },
    "fmm": {"foreign": lambda good: _saved(model_file.write_members, "other", {})},
    "safetensors": {
        "vast": lambda good: struct.pack("<Q", 2**60) + good[8:],
        "shape": _tensors(lambda each: np.zeros(3, each.dtype)),
        "nan": _tensors(lambda each: each * np.nan if each.dtype.kind == "f" else each),
    },
    "json": {"nan": lambda good: good.replace(b"900", b"NaN")},
    "geojson": {"nan": lambda good: good.replace(b"200", b"NaN")},
}


def kinds_of(name):
    return ["missing", "sparse", *_ANY | _BY_SUFFIX[name.rpartition(".")[2]]]


def spoil(path, kind):
    good = path.read_bytes()
    path.unlink()  # it is a link to the good one
    if kind == "sparse":
        with path.open("wb") as file:
            file.truncate(2**40)
    elif kind != "missing":
        path.write_bytes((_ANY | _BY_SUFFIX[path.suffix[1:]])[kind](good))
