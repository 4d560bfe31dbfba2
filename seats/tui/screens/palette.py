"""The command palette."""

from textual.command import CommandPalette

from .base import Steady


class Palette(CommandPalette, Steady[None]):
    pass
