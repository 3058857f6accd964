from .damaging import damage as damage
from .public import RECORDINGS as RECORDINGS
from .public import load as load
from .public import load_image as load_image
from .simulation import simulate as simulate
from .simulation import simulate_epochs as simulate_epochs
