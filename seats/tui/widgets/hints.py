"""The bottom line: the keys that work here."""

from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from ..marks import NEW, Mark, text


class Hints(Widget):
    """One line of text. Textual's `Footer` mounts a widget for each key whenever the focus moves."""

    def on_mount(self) -> None:
        self.auto_links = False
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        shown = (it.binding for it in self.screen.active_bindings.values() if it.binding.show)
        return Content("  ").join(
            text(Mark(self.app.get_key_display(it), NEW), f" {it.description}").stylize(
                Style.from_meta({"@click": f"app.simulate_key({it.key!r})"})
            )
            for it in shown
        )
