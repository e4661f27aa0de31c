from .evaluation import summarize_evaluation as summarize_evaluation
from .evaluation import write_evaluation as write_evaluation
from .files import write_report as write_report
from .room import require_room as require_room
from .tuning import summarize_tuning as summarize_tuning
from .tuning import write_tuning as write_tuning
from .wording import summarize as summarize
from .wording import summarize_training as summarize_training
