import tracemalloc

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fastmargin.io.slides import mosaic, open_slide
from tests.io.slides.helpers import assert_close, noise, ramps, read, refusal
from tests.io.slides.writers import overwrite_tags, write_ndpi


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.tif"


@given(
    shape=st.tuples(st.integers(1, 100), st.integers(1, 100)),
    dtype=st.sampled_from(["uint8", "uint16"]),
    layout=st.sampled_from([{}, {"rowsperstrip": 7}, {"tile": (16, 16)}, {"tile": (48, 32)}]),
    compression=st.sampled_from([None, "lzw", "zlib", "zstd", "packbits"]),
    planar=st.booleans(),
    bigtiff=st.booleans(),
    byteorder=st.sampled_from("<>"),
    cuts=st.sets(st.integers(1, 99), max_size=8),
    threads=st.integers(1, 4),
)
def test_every_layout_gives_the_stored_samples(
    path, monkeypatch, shape, dtype, layout, compression, planar, bigtiff, byteorder, cuts, threads
):
    monkeypatch.setattr(mosaic, "JOB_PIXELS", 600)
    monkeypatch.setattr(mosaic, "AHEAD_PIXELS", 2000)
    image = noise(*shape, dtype=dtype)
    tifffile.imwrite(
        path,
        np.moveaxis(image, 2, 0) if planar else image,
        photometric="rgb",
        planarconfig="separate" if planar else "contig",
        compression=compression,
        predictor=compression == "lzw",
        bigtiff=bigtiff,
        byteorder=byteorder,
        **layout,
    )
    edges = [0, *sorted(cut for cut in cuts if cut < shape[0]), shape[0]]
    np.testing.assert_array_equal(read(path, edges, threads), image, strict=True)


@pytest.mark.parametrize("bits", [12, 16])
def test_12_bit_samples_are_not_rescaled(path, bits):
    image = noise(dtype=np.uint16) >> 4
    codec = {"compression": "jpeg", "compressionargs": {"lossless": True, "outcolorspace": "rgb"}}
    tifffile.imwrite(path, image, bitspersample=bits, **(codec if bits == 12 else {}))
    np.testing.assert_array_equal(read(path), image, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "jpeg", "tile": (32, 32)},
        {"compression": "jpeg", "rowsperstrip": 16},
        {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}},
        {"compression": "jpeg2000", "tile": (32, 32)},
        {"compression": "webp", "tile": (32, 32)},
    ],
)
def test_image_codecs_match_tifffile(path, options):
    tifffile.imwrite(path, ramps(), **options)
    np.testing.assert_array_equal(read(path), tifffile.imread(path))
    assert_close(read(path), ramps())


@pytest.mark.parametrize(("mode", "codec"), [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "raw")])
def test_shared_jpeg_tables_and_ycbcr_give_rgb(path, mode, codec):
    Image.fromarray(ramps()).convert(mode).save(path, compression=codec)
    assert_close(read(path), ramps())


def test_studio_range_ycbcr_is_refused(path):
    tifffile.imwrite(path, ramps(), photometric="ycbcr", subsampling=(1, 1))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        studio = (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1)
        tiff.pages.first.tags["ReferenceBlackWhite"].overwrite(studio)
    assert "unsupported TIFF colour layout (YCBCR)" in refusal(path)


def test_cmyk_is_refused(path):
    tifffile.imwrite(path, noise(channels=4), photometric="separated")
    assert "unsupported TIFF colour layout" in refusal(path)


def test_an_unknown_compression_is_refused(path):
    tifffile.imwrite(path, noise())
    overwrite_tags(path, Compression=32766)
    assert "unsupported TIFF encoding" in refusal(path)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "int8", "uint32"])
def test_other_sample_types_are_refused(path, dtype):
    tifffile.imwrite(path, noise().astype(dtype), photometric="rgb")
    assert f"unsupported sample type {dtype}" in refusal(path)


@pytest.mark.parametrize("ome", [False, True])
def test_a_pyramid_gives_its_full_resolution(path, ome):
    image = noise(128, 192)
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        tiff.write(image, tile=(32, 32), subifds=2 if ome else None)
        for step in (2, 4):
            tiff.write(image[::step, ::step], tile=(32, 32), subfiletype=1)
    np.testing.assert_array_equal(read(path), image)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((35, 45), {}),
        ((10, 20), {}),
        ((60, 60), {"subfiletype": 1}),
        ((200, 300), {"description": "macro", "metadata": None}),
    ],
)
def test_a_preview_on_the_first_page_is_not_the_image(path, shape, options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(ramps(*shape), **{"metadata": None} | options)
        tiff.write(noise(), metadata=None)
    np.testing.assert_array_equal(read(path), noise())


def test_ome_label_and_macro_images_are_passed_over(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(ramps(200, 200), metadata={"Name": "label image", "PhysicalSizeX": 30})
        tiff.write(noise(), metadata={"Name": "20x", "PhysicalSizeX": 0.5})
        tiff.write(ramps(100, 300), metadata={"Name": "macro image"})
    np.testing.assert_array_equal(read(path), noise())
    assert open_slide(path).pixel_size_um == 0.5


def test_svs_label_and_macro_are_passed_over(path):
    with tifffile.TiffWriter(path) as tiff:
        for pixels, text, options in [
            (noise(), "90x70|MPP = 0.5", {"tile": (32, 32)}),
            (ramps(35, 45), "90x70 -> 45x35", {}),
            (ramps(200, 200), "label 200x200", {"subfiletype": 1}),
            (ramps(100, 300), "macro 300x100", {"subfiletype": 9}),
        ]:
            tiff.write(pixels, description=f"Aperio Library\n{text}", metadata=None, **options)
    np.testing.assert_array_equal(read(path), noise())


def test_ndpi_is_read_by_restart_interval_without_its_macro(path):
    write_ndpi(path, ramps(64, 96))
    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages.first.chunks == (8, 32, 3)
    assert_close(read(path), ramps(64, 96))
    assert open_slide(path).pixel_size_um == 0.5


@pytest.mark.parametrize(("ome", "second"), [(True, (35, 45)), (False, (80, 60))])
def test_several_scenes_are_listed(path, ome, second):
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        tiff.write(noise())
        tiff.write(noise(*second))
    assert f"2 scenes (90 × 70, {second[1]} × {second[0]})" in refusal(path)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((2, 70, 90, 3), {"metadata": None}, "2 pages"),
        ((5, 70, 90), {"ome": True, "metadata": {"axes": "ZYX"}}, "5 z planes"),
        ((5, 2, 70, 90), {"imagej": True, "metadata": {"axes": "TCYX"}}, "5 time points of 2 c"),
    ],
)
def test_a_stack_is_not_taken_for_its_first_plane(path, shape, options, cause):
    tifffile.imwrite(path, np.zeros(shape, np.uint8), **options)
    assert cause in refusal(path, channels=[0, 0, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": None, "compression": "zlib"},
        {"planarconfig": "separate", "tile": (32, 32)},
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"imagej": True, "metadata": {"axes": "CYX"}, "truncate": True},
    ],
)
def test_grey_pages_and_planes_are_channels(path, options):
    image = noise(channels=5)
    tifffile.imwrite(path, np.moveaxis(image, 2, 0), photometric="minisblack", **options)
    assert "4 (unnamed)" in refusal(path)
    np.testing.assert_array_equal(read(path, channels=[4, 0, 2]), image[..., [4, 0, 2]])


def test_imagej_labels_name_the_channels(path):
    metadata = {"axes": "CYX", "Labels": ["Eosin", "PI"]}
    tifffile.imwrite(path, np.zeros((2, 70, 90), np.uint8), imagej=True, metadata=metadata)
    assert "0 (Eosin), 1 (PI)" in refusal(path)


@pytest.mark.parametrize("ome", [False, True])
def test_a_stack_that_lost_its_last_page_is_refused(path, ome):
    planes = np.moveaxis(noise(channels=5), 2, 0)
    tifffile.imwrite(path, planes, compression="zlib", ome=ome, metadata={} if ome else None)
    with tifffile.TiffFile(path) as tiff:
        last_page = tiff.pages[-1].offset
    path.write_bytes(path.read_bytes()[:last_page])
    assert "truncated" in refusal(path, channels=[0, 1, 2])


def test_a_tile_that_was_never_written_is_refused(path):
    tiles = [noise(32, 32), noise(32, 32), None, noise(32, 32)]
    tifffile.imwrite(path, iter(tiles), shape=(64, 64, 3), dtype="uint8", tile=(32, 32))
    assert "x=0, y=32 were never written" in refusal(path)


def test_a_strip_of_no_length_is_refused(path):
    tifffile.imwrite(path, noise())
    overwrite_tags(path, StripByteCounts=0)
    assert "still being written" in refusal(path)


@pytest.mark.parametrize("compression", ["zlib", "lzw", "zstd", "jpeg"])
def test_a_tile_that_stops_early_is_refused(path, compression):
    tifffile.imwrite(path, noise(64, 64), tile=(32, 32), compression=compression)
    with tifffile.TiffFile(path) as tiff:
        *counts, last = tiff.pages.first.databytecounts
    overwrite_tags(path, TileByteCounts=(*counts, last // 2))
    assert "corrupt" in refusal(path)


def test_a_slide_past_two_to_the_30_pixels_streams_in_little_memory(path):
    side, tile = 33 * 1024, imagecodecs.zstd_encode(bytes([9]) * (1024 * 1024 * 3))
    layout = {"shape": (side, side, 3), "dtype": "uint8", "tile": (1024, 1024)}
    tifffile.imwrite(path, iter([tile] * 33**2), compression="zstd", **layout)
    tracemalloc.start()
    try:
        bands = open_slide(path).bands([*range(0, side, 400), side], 2)
        rows = sum(np.count_nonzero(band.pixels[:, -1, 0] == 9) for band in bands)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == side
    assert peak_bytes < 500e6


@pytest.mark.parametrize("holds", ["YCbCr", "RGB", "RGB with a colour transform"])
def test_aperios_jpeg_2000_is_read_in_its_true_colours(tmp_path, holds):
    image = ramps(64, 64)
    stored = np.array(Image.fromarray(image).convert(holds.split()[0]))
    tile = imagecodecs.jpeg2k_encode(stored, codecformat="j2k", mct="transform" in holds)
    layout = {"shape": image.shape, "dtype": image.dtype, "tile": (64, 64), "photometric": "rgb"}
    compression = 33005 if holds == "RGB" else 33003
    tifffile.imwrite(path := tmp_path / "a.svs", iter([tile]), compression=compression, **layout)
    assert_close(read(path), image)
    path.write_bytes(path.read_bytes()[:-30] + bytes(30))
    assert "ends in zeros" in refusal(path)


def test_subsampled_jpeg_tiles_are_ycbcr_though_the_tags_say_rgb(tmp_path):
    image = ramps(64, 64)
    jfif = bytes(imagecodecs.jpeg8_encode(image, 98, subsampling="420"))
    layout = {"shape": image.shape, "dtype": image.dtype, "tile": (64, 64), "compression": "jpeg"}
    tifffile.imwrite(path := tmp_path / "a.tif", iter([jfif[:2] + jfif[20:]]), **layout)
    overwrite_tags(path, PhotometricInterpretation=2)
    assert_close(read(path), image)
