from .exports import nuclei_csv as nuclei_csv
from .exports import nuclei_geojson as nuclei_geojson
from .files import write_report as write_report
from .room import require_room as require_room
from .wording import summarize as summarize
from .wording import summarize_evaluation as summarize_evaluation
