"""Whatever is trained, behind one interface: training rows, weights and a seed in, and scores out.

Pickled models name the private modules here, so their classes must stay where they are.
"""

# ruff: noqa: F401
from shiftlens.learners._answers import codes_of, read_answer
from shiftlens.learners._base import Learner, Task, folds_of
from shiftlens.learners._estimator import Estimator
from shiftlens.learners._function import Function
from shiftlens.learners._inputs import ENOUGH_TO_REFUSE, Reader, encoding_reader, respelt_headers
from shiftlens.learners._network import Network
from shiftlens.learners._probe import FixedFeatures, Probe, width_of
from shiftlens.learners._setup import Options, make_features, make_learner, read_rows, require_bands
from shiftlens.learners._tags import KEY, tag_keys
from shiftlens.learners._workers import Failure, Workers, packed, unpacked
