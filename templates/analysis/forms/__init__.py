"""The forms of prediction. Each turns a stage's cells into parts, with a p-value for each part."""

from collections.abc import Callable, Iterator

from ....charter.plans.matrix import Matrix
from ....charter.plans.plan import Prediction
from ..cells import Summary
from .better import better
from .frontier import frontier
from .parts import ClaimPart
from .scales import scales

FormTest = Callable[[Matrix, Prediction, list[Summary]], Iterator[ClaimPart]]


def form_of(prediction: Prediction) -> FormTest:
    return better if prediction.better else frontier if prediction.frontier else scales
