"""The public names. `__init__.py` reads them from here, and loads each on first use."""

from . import figures as figures
from .analyses.audit import audit as audit
from .analyses.decode.predict import predict as predict
from .analyses.sequence.table import state_table as state_table
from .api import confirm as confirm
from .api import decode as decode
from .api import encode as encode
from .api import open_results as open_results
from .api import rsa as rsa
from .api import run as run
from .api import sequence as sequence
from .contrasts import contrast as contrast
from .errors import InputError as InputError
from .rdms import compare_rdms as compare_rdms
from .rdms import from_rsatoolbox as from_rsatoolbox
from .rdms import to_rsatoolbox as to_rsatoolbox
from .report import report as report
from .results.clusters import clusters as clusters
from .results.evoked import pattern_evoked as pattern_evoked
from .results.export import export as export
from .results.latency import latency as latency
from .results.retest import retest as retest
from .results.summary import peaks as peaks
from .runtime.driver import RunError as RunError
from .study.epoched import from_array as from_array
from .study.ingest import ingest as ingest
from .study.simulate import simulate as simulate
from .study.sources import attach_sources as attach_sources
from .study.store import Study as Study
from .study.store import open_study as open_study
from .study.update import update as update

__version__: str
