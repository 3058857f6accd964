from .damage import plot_damage as plot_damage
from .errors import plot_error as plot_error
from .fit import plot_fit as plot_fit
from .report import add_to_report as add_to_report
from .scores import plot_validation as plot_validation
from .spectra import plot_spectra as plot_spectra
from .traces import plot_traces as plot_traces
