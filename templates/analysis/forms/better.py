"""`better` and `than`: a part for each pair of cells."""

from collections.abc import Iterator
from itertools import product

from ....charter.plans.matrix import Cell, Matrix
from ....charter.plans.plan import Prediction, alternatives
from ..cells import Summary
from ..contrasts import pairs
from .parts import ClaimPart, cannot_judge, handicap, lead


def better(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> Iterator[ClaimPart]:
    options = [alternatives(wanted) for wanted in prediction.than.values()]

    def rivals(cell: Cell) -> Iterator[Cell]:
        for values in product(*options) if cell.matches(prediction.better) else ():
            rival = cell
            for axis, value in zip(prediction.than, values, strict=True):
                rival = matrix.moved(rival, axis, value)
            yield rival

    for own, rival in pairs(cells, rivals):
        if waiting := cannot_judge([own, rival]):
            yield waiting
        elif unfair := handicap(rival):
            yield ClaimPart(False, unfair, [own, rival])
        else:
            yield lead(own, rival, prediction.margin_of(own.task.metric))
