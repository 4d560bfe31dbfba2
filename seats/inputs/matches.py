"""In a plan's matches a list means "any of these", unless it is itself a value of its axis."""

from msgspec.structs import replace

from ...charter.entries.values import identity
from ...charter.plans.plan import Match, Plan


def with_plain_matches(plan: Plan) -> Plan:
    """Turns `flag = ["--aug"]` into `flag = [["--aug"]]`, so that a signed list has only one meaning."""

    def plain(match: Match) -> Match:
        found = dict(match)
        for name, wanted in match.items():
            for value in plan.axes.get(name, []):
                if isinstance(value, list) and identity(value) == identity(wanted):
                    found[name] = [value]
        return found

    return replace(
        plan,
        exclude=[plain(it) for it in plan.exclude],
        overrides=[replace(it, when=plain(it.when)) for it in plan.overrides],
        targets=[
            replace(it, figures=[replace(one, when=plain(one.when)) for one in it.figures])
            for it in plan.targets
        ],
        predictions=[
            replace(claim, **{form: plain(match) for form, match in claim.matches.items()})
            for claim in plan.predictions
        ],
    )
