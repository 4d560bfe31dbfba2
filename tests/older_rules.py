"""A study that follows the released rules 2, for the present code to work in."""

from seatledger.charter.entries.payloads import Charter
from seatledger.seats import Seat
from seatledger.seats.home.paths import Home
from seatledger.seats.study.create import found


def under_rules_2(folder):
    """Gives its founder, ada. The command line then works in this study."""
    found(Home(), folder, "ada", Charter(rules=2), None)
    seat = Seat(folder, "ada")
    seat.use()
    return seat
