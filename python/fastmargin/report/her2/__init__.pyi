from . import nuclei as nuclei
from .evaluation import summarize_evaluation as summarize_evaluation
from .evaluation import write_evaluation as write_evaluation
from .files import write_report as write_report
from .room import require_room as require_room
from .wording import summarize as summarize
from .wording import summarize_training as summarize_training
