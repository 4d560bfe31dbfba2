"""Finds a short round trip through some cities. Agents may change this file."""


def route(cities: list[tuple[float, float]]) -> list[int]:
    """Give the order in which to visit them: here, from west to east."""
    return sorted(range(len(cities)), key=cities.__getitem__)
