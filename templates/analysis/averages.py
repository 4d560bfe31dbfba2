"""The mean of several cells within each seed, and its difference from the mean of their rivals."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ...charter.results.items import same_items
from ...charter.statistics.items import ItemEstimate, NoiseSource, Sums, over_items
from ...charter.statistics.seeds import Estimate, mean, over_seeds, standard_error
from .cells import Summary, grouped
from .items import sums_of

# The cells that are averaged, and then, in the same order, any that they are compared with.
Sides = Sequence[Sequence[Summary]]


def averaged(sides: Sides, *, as_sample: bool) -> Estimate | None:
    """Estimates it over the seeds on which every cell has a score. Each cell has the same weight.

    Taken `as_sample`, the cells stand for others of their kind, and their differences are noise too.
    """
    cells = [cell for side in sides for cell in side]
    seeds = [at for at in range(len(cells[0].rows)) if all(cell.reached[at] is not None for cell in cells)]
    if not seeds:
        return None
    scores = [[[cell.reached[at] or 0.0 for cell in side] for at in seeds] for side in sides]
    exact = [all(cell.exact for cell in side) for side in sides]
    is_fixed, size = all(cell.needs_no_seeds for cell in cells), len(sides[0])
    groups = list(
        grouped(
            (at for at in range(size) if sides[0][at].column), lambda at: _items_of(sides[0][at])
        ).values()
    )
    found: Estimate | None
    if as_sample:
        sample = over_items([1] * size, size, scores, fixed=is_fixed, exact=exact)
        found = sample and replace(sample, unit="task")
        # Where each task has items of its own, their noise shows in the differences between tasks.
        groups = [group for group in groups if len(group) > 1]
    elif groups and len(groups[0]) == size:
        return _over_group(sides, groups[0], seeds, fixed=is_fixed, exact=exact)
    else:
        means = [list(map(mean, side)) for side in scores]
        found = over_seeds(means, exact)
        if found and groups and is_fixed:
            each = [own - math.fsum(rival) for own, *rival in zip(*means, strict=True)]
            found = Estimate(found.mean, len(seeds), standard_error(each) if len(seeds) > 1 else 0.0)
    if not (found and groups and (found.error or is_fixed)):
        return found
    parts = [
        (len(group) / size, _over_group(sides, group, seeds, fixed=True, exact=exact)) for group in groups
    ]
    return _with_items(found, parts)


def _items_of(cell: Summary) -> object:
    return same_items(sums_of(cell.scored[0]))


def _over_group(
    sides: Sides, group: list[int], seeds: list[int], *, fixed: bool, exact: list[bool]
) -> Estimate | None:
    """Cells that answered the same items share their luck, so their sums are averaged item by item."""
    first = sums_of(sides[0][group[0]].scored[0])
    assert first

    def sums(side: Sequence[Summary]) -> Sums:
        held = (
            [(sums_of(side[at].rows[seed]) or first).sums[side[at].column] for at in group] for seed in seeds
        )
        return [[mean(totals) for totals in zip(*seed, strict=True)] for seed in held]

    return over_items(first.sizes, first.clusters, list(map(sums, sides)), fixed=fixed, exact=exact)


def _with_items(found: Estimate, parts: list[tuple[float, Estimate | None]]) -> Estimate | None:
    """Adds the noise of each set of items, by its weight in the mean."""
    own = found if isinstance(found, ItemEstimate) else ItemEstimate(found.mean, found.seeds, None)
    sources = [*own.sources] if own is found else [NoiseSource(found.error or 0.0, found.seeds - 1)]
    for weight, part in parts:
        if not isinstance(part, ItemEstimate) or part.of_items is None:
            return part and replace(part, mean=found.mean)
        sources.append(part.of_items._replace(error=weight * part.of_items.error))
        if own.unit == "item":
            own = replace(
                own,
                items=own.items + part.items,
                clusters=own.clusters + part.clusters,
                groups=own.groups + part.groups,
            )
    error = math.hypot(*(source.error for source in sources))
    return replace(
        own, error=error, steady_within=None, sources=tuple(source for source in sources if source.error)
    )
