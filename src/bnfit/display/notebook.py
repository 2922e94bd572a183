"""Base classes that give nodes, networks, models and findings their text and their HTML."""

from typing import Any
from xml.etree.ElementTree import Element

from bnfit.display.diagram import diagram
from bnfit.display.grids import Grid, node_grid, printable
from bnfit.display.markup import html, tag
from bnfit.errors import listing
from bnfit.utils.extras import MissingExtraError

_MOST_ROWS = 60
_MOST_FINDINGS = 12


class _Shown:
    def _element(self) -> Element:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        # These classes keep a notebook from reading a name between dollar signs as mathematics.
        return html(tag("div", self._element(), class_="tex2jax_ignore mathjax_ignore"))


class ShownNode(_Shown):
    def __str__(self) -> str:
        return node_grid(self, most=_MOST_ROWS).text()

    def _element(self) -> Element:
        return node_grid(self, most=_MOST_ROWS).element()


class ShownNetwork(_Shown):
    def __str__(self: Any) -> str:
        lines = [repr(self)]
        for name in self.tables[:_MOST_ROWS]:
            parents, states = ", ".join(self.parents(name)), self.states(name)
            family = listing(states) if states else type(self.declaration(name)).__name__
            lines.append(f"  {name}{' <- ' * bool(parents)}{parents}: {family}")
        if len(self.tables) > _MOST_ROWS:
            lines.append(f"  ... and {len(self.tables) - _MOST_ROWS:,} more")
        return "\n".join(map(printable, lines))

    def _element(self) -> Element:
        try:
            return tag("div", diagram(self), style="max-height:640px;overflow:auto")
        except MissingExtraError as error:
            return tag("pre", f"{self}\nNo picture. {error}")


class ShownModel(_Shown):
    def _element(self: Any) -> Element:
        return tag("div", tag("pre", str(self)), self.network._element())


class ShownFindings(_Shown):
    def _element(self: Any) -> Element:
        rows = [(each.severity, each.message, each.remedy) for each in self[:_MOST_FINDINGS]]
        title = f"The most serious {len(rows)} of {len(self):,}" if len(rows) < len(self) else ""
        grid = Grid(title, [("severity", "finding", "remedy"), *rows], 3)
        return grid.element() if rows else tag("p", str(self))
