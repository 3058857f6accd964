from . import datasets as datasets
from . import tensor as tensor
from . import viz as viz
from .apps.study.repairing import repair_bids as repair_bids
from .recordings.faults import Faults as Faults
from .recordings.faults import read_faults as read_faults
from .recordings.folding import from_tensor as from_tensor
from .recordings.folding import to_tensor as to_tensor
from .recordings.gaps import insert_gaps as insert_gaps
from .recordings.interpolating import interpolate_bads as interpolate_bads
from .recordings.joint import repair_runs as repair_runs
from .recordings.log import RepairLog as RepairLog
from .recordings.log import read_log as read_log
from .recordings.mapping import interpolate_to as interpolate_to
from .recordings.model import Model as Model
from .recordings.model import read_model as read_model
from .recordings.online.report import FillReport as FillReport
from .recordings.online.stream import Stream as Stream
from .recordings.online.transformer import Repairer as Repairer
from .recordings.repairing import repair as repair
from .recordings.searching import find_faults as find_faults
from .recordings.searching import find_missing as find_missing
from .recordings.session import fit as fit
from .recordings.study import fit_study as fit_study
from .recordings.validation import validate as validate

__version__: str
