"""How a predicted slope is judged. It is judged as a number, in which each person weighs their slope's precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsapp.targets.matching import Confounder
from bidsapp.targets.number.scoring import NumberMatching, NumberScorer


@dataclass(frozen=True, eq=False)
class DeclineMatching(NumberMatching):
    """The entries are people, and their `shares` are their precisions."""

    @property
    def precisions(self) -> np.ndarray:
        return self.shares

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return super().columns | {"weight": self.shares}


@dataclass(frozen=True)
class DeclineScorer(NumberScorer):
    """This scorer judges a predicted yearly change."""

    def matching(self, outcomes: np.ndarray, confounders: Sequence[Confounder], weights: np.ndarray) -> NumberMatching:
        return DeclineMatching(outcomes, confounders, weights)
