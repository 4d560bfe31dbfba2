"""The scorer. It draws cities from a seed, asks route.py for a round trip, and measures that."""

import json
import math
import random
import sys
from importlib import import_module

CITIES = 120

if __name__ == "__main__":
    draw = random.Random(int(sys.argv[1]))
    cities = [(draw.random(), draw.random()) for _ in range(CITIES)]
    order = import_module("route").route(list(cities))
    if sorted(order) != list(range(CITIES)):
        sys.exit("the route does not visit each city once")
    length = sum(math.dist(cities[order[stop - 1]], cities[order[stop]]) for stop in range(CITIES))
    print(json.dumps({"length": length}))
