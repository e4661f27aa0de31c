from .compiling import compile_engines as compile_engines
from .settings import Settings as Settings
from .study.evaluation import Evaluation as Evaluation
from .study.evaluation import evaluate as evaluate
from .study.training import train as train
from .synthetic import synthetic_specimen as synthetic_specimen
