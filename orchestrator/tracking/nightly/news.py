"""Telling of a night, or of why there was none: in Markdown summaries and to a webhook."""

import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orchestrator.display.tables import markdown_text, printable
from orchestrator.schema.errors import OrchError
from orchestrator.tracking.compare.table import headline, in_brief, render_changes
from orchestrator.tracking.nightly.night import Judged
from orchestrator.tracking.nightly.webhook import post

_MOST_ERROR_LINES = 8


@dataclass(frozen=True)
class News:
    run_id: str | None
    exit_status: int
    brief: Sequence[str]
    """The lines of a chat message."""
    markdown: Sequence[str]
    """The paragraphs of a summary."""


@dataclass(frozen=True)
class Audience:
    summary: Path | None
    job_summary: str | None
    """A file that a CI job's other steps write to as well."""
    webhook: str | None

    def errands(self, news: News) -> list[Callable[[], None]]:
        errands: list[Callable[[], None]] = []
        if self.summary:
            errands.append(partial(_write, news, self.summary, "w"))
        if self.job_summary:
            errands.append(partial(_write, news, Path(self.job_summary), "a"))
        if self.webhook:
            keys = {"run_id": news.run_id, "exit_status": news.exit_status}
            errands.append(partial(post, self.webhook, news.brief, **keys))
        return errands


def news_of(night: Judged, advice: str) -> News:
    info, changes = night.finished.run.info, night.comparison.changes
    opening = f"orch nightly on {info.controller}, {headline(changes)}"
    table = render_changes(changes, "markdown")
    return News(
        info.run_id,
        night.exit_status,
        brief=[opening, *in_brief(changes), f"Run {info.run_id}"],
        markdown=[f"## orch nightly {info.run_id}", table, markdown_text(advice)],
    )


def news_of_failure(error: OrchError | OSError) -> News:
    lines = [printable(line) for line in str(error).splitlines()[:_MOST_ERROR_LINES]]
    return News(
        None,
        error.exit_status if isinstance(error, OrchError) else 1,
        brief=[f"orch nightly on {socket.gethostname()} judged nothing:", *lines],
        markdown=["## orch nightly judged nothing", *(markdown_text(x.strip()) for x in lines)],
    )


def _write(news: News, path: Path, mode: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8") as file:
        file.write("\n\n".join(filter(None, news.markdown)) + "\n\n")
