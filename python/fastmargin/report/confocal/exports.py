"""Tables of sites, nuclei and ducts, and the outlines for QuPath."""

import dataclasses
from typing import Any

import numpy as np
import shapely

from fastmargin.confocal.measurement import Measurement, Site
from fastmargin.confocal.outlines import DUCT, UNRESOLVED
from fastmargin.confocal.parameters import DUCTAL
from fastmargin.confocal.verdict import Result
from fastmargin.report.confocal import pictures
from fastmargin.report.exports import feature, geojson_file, numbers_csv, table_csv

_NUCLEUS_COLUMNS = {
    "nucleus": "%d",
    "site": "%d",
    "x_px": "%.2f",
    "y_px": "%.2f",
    "area_px": "%d",
    "diameter_px": "%.2f",
    "area_um2": "%.2f",
    "diameter_um": "%.2f",
    "nearest_um": "%.2f",
}


def site_cells(site: Site) -> dict[str, Any]:
    counts = {"nuclei": site.nuclei, "ducts": len(site.ducts)}
    flaws = " ".join(site.flaws)
    return {"flaws": flaws, **counts, "duct_threshold": site.duct_threshold, **site.values}


def sites_csv(measured: Measurement, judged: Result | None, name: str) -> bytes:
    rows = []
    for index, site in enumerate(measured.sites):
        place = {"row": site.row, "col": site.col, "x_px": site.x, "y_px": site.y}
        row = {"image": name, "site": index + 1, **place}
        row |= {"width_px": site.width, "height_px": site.height}
        if judged:
            row |= dataclasses.asdict(judged.verdicts[index])
            row["synthetic"] = judged.model.synthetic
        rows.append(row | site_cells(site))
    return table_csv(rows)


def nuclei_csv(measured: Measurement) -> bytes:
    nuclei, unit = measured.nuclei, measured.image.reported_um
    in_px = [nuclei.x, nuclei.y, nuclei.area_px, nuclei.diameter_px]
    in_um = [nuclei.area_px * unit**2, nuclei.diameter_px * unit, nuclei.nearest_px * unit]
    table = np.stack([np.arange(len(nuclei)) + 1, nuclei.site + 1, *in_px, *in_um], 1)
    return numbers_csv(_NUCLEUS_COLUMNS, table)


def ducts_csv(measured: Measurement) -> bytes:
    sites: list[list[str]] = [[] for _ in measured.ducts]
    for number, site in enumerate(measured.sites, 1):
        for index in site.ducts:
            sites[index].append(str(number))
    rows = []
    for index, duct in enumerate(measured.ducts):
        x, y = shapely.get_coordinates(duct.outline.envelope.centroid)[0].tolist()
        place = {"duct": index + 1, "sites": " ".join(sites[index]), "x_px": x, "y_px": y}
        rows.append({**place, "doubt": duct.doubt, **duct.values})
    return table_csv(rows, ["duct", "sites", "x_px", "y_px", "doubt", *DUCTAL])


def outlines_geojson(measured: Measurement) -> bytes:
    features = []
    for number, duct in enumerate(measured.ducts, 1):
        is_duct = duct.doubt != "unresolved"
        name, colour = (DUCT, pictures.DUCT) if is_duct else (UNRESOLVED, pictures.DOUBT)
        numbers = {"Number": number, "Lumens": len(duct.lumens)}
        geometry = duct.outline.__geo_interface__
        features.append(feature(geometry, "annotation", name, colour, numbers))
    return geojson_file(features)
