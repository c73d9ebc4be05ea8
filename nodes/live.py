"""Show a search in its panels while it runs."""

from typing import Any

from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.sources import keep_sources
from . import host, jobs, panel
from .graph import panels_after
from .shelving import file_under_graph


class Live:
    def __init__(self, hidden: Any) -> None:
        self._hidden, self._filed = hidden, set[str | None]()
        self._panels = panels_after(hidden.prompt, hidden.unique_id)
        jobs.tell("takes", panels=self._panels, result=None)

    def show(self, takes: Ranking) -> None:
        if takes.search and takes.search.nfe_done:  # stored takes are about to come all at once
            self.file(takes)
            jobs.tell("takes", panels=self._panels, result=panel.describe(takes))

    def file(self, takes: Ranking) -> None:
        """Before the first take is shown, so that it can be exported even after Cancel."""
        if takes.key not in self._filed:
            keep_sources(host.store(), takes)
            file_under_graph(takes, self._hidden, self._hidden.unique_id)
            self._filed.add(takes.key)
