"""Each format, written by its own library. An array's axes are as that library lists them."""

import functools
import zipfile

import h5py
import nibabel
import nrrd
import numpy as np
import scipy.io
import tifffile


def npy(path, array, order="C"):
    with path.open("wb") as file:
        np.save(file, np.asarray(array, order=order))


def npz(path, array, save=np.savez):
    with path.open("wb") as file:
        save(file, depths=np.arange(5), volume=array)


def tiff(path, array, **options):
    tifffile.imwrite(path, array, photometric="minisblack", **options)


def tiff_pages(path, array):
    for page in array:
        tifffile.imwrite(path, page, append=True)


def folder(path, array, **options):
    path.mkdir()
    (path / "Thumbs.db").write_text("clutter")
    for number, page in enumerate(array, 1):
        tifffile.imwrite(path / f"scan 2_{number}.TIF", page, **options)


def mat5(path, array, **options):
    variables = {"note": "text", "z": np.arange(5), "oct": array, "settings": {"gain": 2}}
    scipy.io.savemat(path, variables, appendmat=False, **options)


def mat73(path, array, **options):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("oct", data=array.T, **options).attrs["MATLAB_class"] = b"single"
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def hdf5(path, array, attributes=(), **options):
    with h5py.File(path, "w") as file:
        file["depths"] = np.arange(5)
        file.create_dataset("scan/oct", data=array, **options).attrs.update(attributes)


def write_nrrd(path, array, detached=False, **header):
    named = path.with_suffix(".nhdr" if detached else ".nrrd")
    nrrd.write(str(named), array, header, compression_level=1)
    named.rename(path)


def nifti(path, array, suffix=".nii", kind=nibabel.Nifti1Image, zooms=(1, 1, 1), unit=None):
    image = kind(array, np.diag([*zooms, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path.with_suffix(suffix))
    path.with_suffix(suffix).rename(path)


def thorlabs(path, array, method=zipfile.ZIP_STORED, member="data\\Intensity.data", **header):
    """Voxels of 20 × 10 × 3.5 µm."""
    y, x, z = array.shape
    text = f"""<?xml version="1.0" encoding="utf-8"?><Ocity version="1.0"><DataFiles>
        <DataFile Type="Colored" SizeZ="640" SizeX="480">data\\VideoImage.data</DataFile>
        <DataFile Type="Real" SizeZ="{z}" SizeX="{x}" {f'SizeY="{y}"' if y > 1 else ""}
            RangeZ="{z * 0.0035 / header.get("divisor", 1)}" RangeX="{x * 0.01}"
            RangeY="{y * 0.02}" BytesPerPixel="4">data\\Intensity.data</DataFile></DataFiles>
        <Image Type="Processed">{header.get("image", "")}</Image>
        <Acquisition><RefractiveIndex>{header.get("index", 1)}</RefractiveIndex></Acquisition>
        </Ocity>"""
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        archive.writestr("Header.xml", text)
        archive.writestr(member, header.get("data") or array.astype("<f4").tobytes())


WRITERS = {
    "npy": npy,
    "npy in Fortran order": functools.partial(npy, order="F"),
    "npz": npz,
    "npz compressed": functools.partial(npz, save=np.savez_compressed),
    "tiff": tiff,
    "tiff big-endian": functools.partial(tiff, byteorder=">", bigtiff=True, metadata=None),
    "tiff compressed": functools.partial(tiff, compression="zlib"),
    "tiff tiled": functools.partial(tiff, tile=(16, 16), ome=True),
    "tiff of ImageJ": functools.partial(tiff, imagej=True, truncate=True),
    "tiff page by page": tiff_pages,
    "folder": folder,
    "folder compressed": functools.partial(folder, compression="lzw"),
    "mat 5": mat5,
    "mat 7": functools.partial(mat5, do_compression=True),
    "mat 7.3": mat73,
    "mat 7.3 compressed": functools.partial(mat73, compression="gzip"),
    "hdf5": hdf5,
    "hdf5 chunked": functools.partial(hdf5, chunks=(5, 2, 6), compression="gzip"),
    "hdf5 shuffled": functools.partial(hdf5, chunks=(5, 2, 6), compression="lzf", shuffle=True),
    "nrrd": functools.partial(write_nrrd, encoding="raw"),
    "nrrd gzip": functools.partial(write_nrrd, encoding="gzip"),
    "nrrd bzip2": functools.partial(write_nrrd, encoding="bzip2"),
    "nrrd detached": functools.partial(write_nrrd, detached=True, encoding="raw"),
    "nifti": nifti,
    "nifti 2 gzip": functools.partial(nifti, suffix=".nii.gz", kind=nibabel.Nifti2Image),
}
