"""The forms of prediction. Each turns a stage's cells into parts, with a p-value for each part."""

from collections.abc import Callable, Iterator

from ....charter.plans.matrix import Matrix
from ....charter.plans.plan import Prediction
from ..cells import Summary
from .better import better
from .frontier import frontier
from .parts import Part
from .scales import scales

Form = Callable[[Matrix, Prediction, list[Summary]], Iterator[Part]]


def form_of(prediction: Prediction) -> Form:
    return better if prediction.better else frontier if prediction.frontier else scales
