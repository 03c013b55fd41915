"""Figures that go into a paper as they are."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


class _PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        # matplotlib's default, Type 3, draws each letter as a picture, and journals refuse it.
        with plt.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)


def subplots(rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    """As ``plt.subplots``, with a figure that embeds its fonts when it is saved."""
    return plt.subplots(rows, columns, FigureClass=_PaperFigure, layout="constrained", **options)
