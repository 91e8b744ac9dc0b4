"""A user's data with its few tags spread over all its rows, as `fix` and a pilot then take it."""

from dataclasses import dataclass, replace

import numpy as np

from shiftlens.datasets import Dataset, Features, ImageFiles
from shiftlens.datasets.base import BuiltOnDemand
from shiftlens.datasets.features import OWN_TEXT
from shiftlens.errors import InputError
from shiftlens.groups import FEW_ROWS, Floats, Ints
from shiftlens.learners import Options, make_features
from shiftlens.spreading.chances import Spread, spread
from shiftlens.spreading.gaussian import components
from shiftlens.spreading.verdict import Verdict

PHOTO_ENCODER = "facebook/dinov2-small"
_MOST_CELLS = 50_000_000  # rows times values of the attribute


@dataclass(frozen=True, eq=False)
class Tagged:
    """The data and the options to go on with. The other two are None unless `spread_tags` had work to do."""

    data: Dataset
    options: Options
    spread: Spread | None = None
    verdict: Verdict | None = None

    @property
    def hides_groups(self) -> bool:
        """The tags could not be spread and are too few by themselves, so only the classes are left."""
        return self.spread is not None and len(self.data.attribute_names) == 1


def with_photo_encoder(data: Dataset, options: Options) -> Options:
    """For photos with few tags, unless the user has chosen an encoder, its weights or a network to train."""
    if options.encoders or options.training.keys() & {"method", "weights"}:
        return options
    return replace(options, encoders=[PHOTO_ENCODER]) if isinstance(data.inputs, ImageFiles) else options


def in_key_order(data: Dataset, rows: Ints) -> Ints:
    """So that any first rows are a random sample, and the table's order changes nothing."""
    return rows[np.lexsort((data.row_keys[rows], data.input_keys[rows]))]


def components_of(data: Dataset, options: Options, rows: Ints) -> Floats:
    """Of the data's own features, or of the first encoder's, frozen."""
    inputs = data.inputs
    if isinstance(inputs, Features):
        if all(data.columns.doubtful.get(name) == OWN_TEXT for name in data.columns.features):
            raise InputError(f"To spread tags over prose, set text_column to {data.columns.features[0]}.")
        shape = len(rows), inputs.values.shape[1]
        return components(BuiltOnDemand(shape, lambda some: inputs.values[rows[some]]))
    encoders = ["pixels" if name == "small_cnn" else name for name in options.encoders[:1]]
    features = make_features(data, replace(options, encoders=encoders))
    features.expect(rows, rows)
    return components(features.values(rows))


def spread_tags(data: Dataset, options: Options, rows: Ints, infer: bool | None) -> Tagged:
    """Give each of these `rows` a value of the attribute, from the tags that some of them have.

    `infer` is the user's wish. Without one, tags are spread if most of the rows lack them.
    Tags that could not be predicted are not spread. They alone then make the groups if they are ample, and
    otherwise the groups are the classes.
    """
    if not _is_to_spread(data, rows, infer):
        return Tagged(data, options)
    if len(data.y) * len(data.attribute_names) > _MOST_CELLS:
        raise InputError(
            f"{len(data.attribute_names):,} values are too many to spread over {len(data.y):,} rows. Merge "
            "some, or set infer_attributes to False."
        )
    options = with_photo_encoder(data, options)
    rows = in_key_order(data, rows)
    found = spread(components_of(data, options, rows), data.y[rows], data.a[rows], data.groups.shape)
    verdict = Verdict.of(found, data)
    chances = np.zeros((len(data.y), len(data.attribute_names)))
    chances[rows] = found.chances
    over_all_rows = replace(found, y=data.y, tags=data.a, chances=chances)

    data = replace(data, tags=data.a)
    if found.is_read:
        a = data.a.copy()
        a[rows] = found.values()
        data = replace(data, a=a)
    elif len(data.attribute_names) == 1 or data.group_counts(rows).min() < FEW_ROWS:
        data = replace(data, a=np.zeros_like(data.a), attribute_names=("all",))
    return Tagged(data, options, over_all_rows, verdict)


def _is_to_spread(data: Dataset, rows: Ints, infer: bool | None) -> bool:
    lacking = np.mean(data.a[rows] < 0)
    if set(data.columns.attributes) & set(data.columns.features):
        if infer and lacking:
            raise InputError("An attribute can be inferred only if it is no feature.")
        return False
    return bool(0 < lacking < 1 and (lacking > 0.5 if infer is None else infer))
