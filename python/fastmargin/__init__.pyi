from . import confocal as confocal
from . import dce as dce
from . import duv as duv
from . import her2 as her2
from . import oct as oct
from . import ops as ops
from . import report as report
from .duv.classifier import Classifier as Classifier
from .duv.live import LiveScan as LiveScan
from .duv.model import Model as Model
from .duv.result import Result as Result
from .duv.result import Snapshot as Snapshot
from .duv.warm import classify_wsi as classify_wsi
from .duv.warm import release_engines as release_engines
from .errors import CancelledError as CancelledError
from .errors import ComputeError as ComputeError
from .errors import DeviceError as DeviceError
from .errors import FastMarginError as FastMarginError
from .errors import InputError as InputError
from .errors import MissingExtraError as MissingExtraError
from .errors import ModelError as ModelError
from .errors import OutputError as OutputError
from .errors import ScanTimeoutError as ScanTimeoutError
from .errors import WeightsError as WeightsError
from .io.slides import open_slide as open_slide
from .service.cohort import classify_cohort as classify_cohort

__version__: str
