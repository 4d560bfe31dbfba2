"""The marks that say what a change to a field of a plan affects. `diff.py` compares two revisions by them.

Every field of `Plan` and of `Pins` has one, as in `timeout: Annotated[Positive | None, TRAINING] = None`.
A field of a nested table has that table's mark, unless it has its own.
"""

from msgspec import Meta


def _mark(name: str) -> Meta:
    return Meta(extra={"affects": name})


# No finished run depends on these.
#
# It follows from other fields, or helps to find what they name.
NOTHING = _mark("nothing")
# It describes the revision, and not the plan.
REVISION = _mark("revision")
# It is text for readers, or says what is published.
WORDS = _mark("words")
# It says what the results are to show. All that is nested in it is part of the claim, whatever its mark.
CLAIMS = _mark("claims")

# A change to one of these restarts every stage, unless the revision says `keep`.
CODE = _mark("code")
# The same holds here, for test stages alone.
TEST_CODE = _mark("test code")

# A change to one of these restarts every stage.
#
# A run would go otherwise, so its output is of no more use.
TRAINING = _mark("training")
# Runs would be attempted, compared or replayed otherwise.
POLICY = _mark("policy")
# It says where the numbers are in a run's output, so that output can be read again.
READING = _mark("reading")
# It says what those numbers mean. The output can be read again, but this is never a mere slip in reading.
SCORING = _mark("scoring")

# A change to one of these restarts the legs whose own runs it changes.
#
# It goes into the cells and runs that `Matrix` works out.
CELLS = _mark("cells")
# It names or pins something that runs use.
PINS = _mark("pins")
