"""The figure that `.plot()` gives. pyplot does not know of it, so the user's own charts are never drawn into it."""

import io
from typing import Any

from matplotlib.figure import Figure

from groupscore.charts.output import glyphs_unremarked
from groupscore.common.notebook import notebook_shell


class ShownFigure(Figure):
    """A notebook shows it when its cell ends, unless the cell has shown or saved it."""

    _is_drawn = False

    def draw(self, renderer: Any) -> None:
        self._is_drawn = True
        with glyphs_unremarked():
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        with glyphs_unremarked():
            return super().get_tightbbox(*arguments, **options)

    def show(self, warn: bool = True) -> None:
        """In the notebook, or else in a window of pyplot's."""
        if notebook_shell():
            from IPython.display import display

            display(self)
            return
        from matplotlib import pyplot

        # Before matplotlib 3.11, this is the only way to hand pyplot a figure.
        pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()
        if not pyplot.isinteractive():
            pyplot.close(self)

    def after_the_cell(self) -> Figure:
        """Itself, now waiting for the end of the cell."""

        def show_once() -> None:
            shell.events.unregister("post_execute", show_once)
            if not self._is_drawn:
                self.show()

        if shell := notebook_shell():
            shell.events.register("post_execute", show_once)
        return self

    def _repr_png_(self) -> bytes:
        with io.BytesIO() as file:
            self.savefig(file, format="png")
            return file.getvalue()
