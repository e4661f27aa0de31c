from .detector import NucleusDetector as NucleusDetector
from .detector import detect_nuclei as detect_nuclei
from .evaluation import evaluate_nuclei as evaluate_nuclei
from .matching import Matches as Matches
from .model import NucleusModel as NucleusModel
from .result import Nuclei as Nuclei
from .training import train_nuclei as train_nuclei
