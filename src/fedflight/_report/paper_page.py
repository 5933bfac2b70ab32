"""The page of a paper's figures, and of the verdicts on its claims."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from fedflight._report.page import render
from fedflight._report.paper_plots import Sheet


@dataclass(frozen=True)
class PaperPage:
    """`claims` and `assumptions` are rows of their tables. `rules` say how a verdict is reached."""

    title: str
    authors: str
    quick: bool
    figures: Sequence[tuple[Sheet, Markup]]
    claims: Sequence[Mapping[str, Any]]
    assumptions: Sequence[Mapping[str, Any]]
    rules: str

    def page(self) -> str:
        return self._render("paper.html")

    def card(self) -> str:
        """The figures and the claims alone, for a notebook."""
        return self._render("paper_card.html")

    def _render(self, template: str) -> str:
        return render(template, **vars(self), verdicts=Counter(claim["verdict"] for claim in self.claims))
