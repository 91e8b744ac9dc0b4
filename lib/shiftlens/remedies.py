"""Lets pickle load the models of release 0.1, which name their classes by these modules."""

import sys

from shiftlens.fixing import classifier, offsets, score_columns

sys.modules[f"{__name__}._model"] = classifier
sys.modules[f"{__name__}._training"] = classifier
sys.modules[f"{__name__}._plain"] = offsets
sys.modules[f"{__name__}._columns"] = score_columns
