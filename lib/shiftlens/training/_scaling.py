"""How a linear probe's features are centred, scaled and projected."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftlens.training.linear import principal_axes
from shiftlens.training.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Scaling:
    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    axes: NDArray[np.float32] | None = None

    @classmethod
    def of(cls, features: NDArray, training: NDArray[np.bool_], recipe: Recipe) -> Self:
        """Learnt from the `training` rows, without their labels."""
        centre = features.mean(axis=0, where=training[:, None], dtype=np.float64).astype(np.float32)
        spread = np.ones_like(centre)
        if recipe.standardize:
            spread = features.std(axis=0, where=training[:, None], dtype=np.float64).astype(np.float32)
        scaling = cls(centre, np.where(spread > 0, spread, 1))
        if components := recipe.options.get("components"):
            return replace(scaling, axes=principal_axes(scaling.in_place(features[training]), components))
        return scaling

    def in_place(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Overwrites `features`, which may be too large to copy."""
        features -= self.centre
        features /= self.spread
        return features if self.axes is None else features @ self.axes
