"""The forms of prediction. Each turns a stage's cells into parts, with a p-value for each part."""

from collections.abc import Callable, Iterator

from ....charter.plans.matrix import Matrix
from ....charter.plans.plan import Prediction
from ..cells import Summary
from .compared import compared
from .frontier import frontier
from .parts import ClaimPart
from .scales import scales

FormTest = Callable[[Matrix, Prediction, list[Summary]], Iterator[ClaimPart]]


def form_of(prediction: Prediction) -> FormTest:
    return frontier if prediction.frontier else scales if prediction.scales else compared
