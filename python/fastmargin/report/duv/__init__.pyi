from .evaluation import summarize_evaluation as summarize_evaluation
from .evaluation import write_evaluation as write_evaluation
from .files import write_report as write_report
from .wording import summarize as summarize
from .wording import summarize_training as summarize_training
