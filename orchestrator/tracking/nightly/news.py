"""Telling of a night, or of why there was none: in Markdown summaries and to a webhook."""

import base64
import html
import json
import shlex
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, build_opener
from urllib.request import Request as Posting

from orchestrator import __version__
from orchestrator.display.tables import markdown_text, printable, render_notes
from orchestrator.schema.errors import InputError, OrchError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.request import Request
from orchestrator.system.files import explained
from orchestrator.tracking.compare.table import headline, in_brief, render_changes
from orchestrator.tracking.nightly.night import Judged

_MOST_ERROR_LINES = 8
_MOST_NOTICES = 12


@dataclass(frozen=True)
class News:
    run_id: str | None
    exit_status: int
    brief: Sequence[str]
    """The lines of a chat message."""
    markdown: Sequence[str]
    """The paragraphs of a summary."""


@dataclass(frozen=True)
class Recipients:
    """Where a night's news goes."""

    summary: Path | None
    job_summary: str | None
    """A file that a CI job's other steps write to as well."""
    webhook: str | None

    def __post_init__(self) -> None:
        if self.webhook:
            check_webhook(self.webhook)
        if self.summary and self.summary.is_dir():
            raise InputError(
                f"--summary {self.summary}: this is a folder. Give a file, as in summary.md."
            )

    def tell(
        self, news: News, listen: Listener, write_page: Callable[[], None] | None = None
    ) -> int:
        """Sends the news to everyone, and returns the exit status.

        A delivery that fails stops no other, and hides no regression.
        """
        deliveries: list[Callable[[], None]] = []
        if self.summary:
            deliveries.append(partial(_write, news, self.summary, "w"))
        if self.job_summary:
            deliveries.append(partial(_write, news, Path(self.job_summary), "a"))
        if write_page:
            deliveries.append(write_page)
        # Last, since on macOS no process can safely be started after a name was looked up.
        if self.webhook:
            keys = {"run_id": news.run_id, "exit_status": news.exit_status}
            deliveries.append(partial(post, self.webhook, news.brief, **keys))
        status = news.exit_status
        for deliver in deliveries:
            try:
                deliver()
            except (OrchError, OSError) as error:
                listen(Notice(f"error: {explained(error)}"))
                status = max(status, 1)
        return status

    @contextmanager
    def told_of_failure(self, listen: Listener) -> Iterator[None]:
        """Sends the news of an error that stops the night, as silence would pass for a good one."""
        try:
            yield
        except (OrchError, OSError) as error:
            self.tell(_news_of_failure(error), listen)
            raise


def advice_on(night: Judged) -> str:
    path = night.run.path
    where = () if path.parent == Request().results else ("--results", str(path.parent))
    accept = shlex.join(["orch", "accept", path.name, *where])
    changes = night.comparison.changes
    can_accept = any(each.alarm and (each.status == "ok" or each.is_missing) for each in changes)
    return f"If that is intended: {accept}" if can_accept else ""


def news_of(night: Judged) -> News:
    info, changes = night.run.info, night.comparison.changes
    opening = f"orch nightly on {info.controller}, {headline(changes)}"
    # What went wrong during the run, such as a pool's lost boards, is noted last.
    notices = [printable(text.partition("\n")[0]) for text in info.notices]
    return News(
        info.run_id,
        night.exit_status,
        brief=[opening, *in_brief(changes), *notices[-_MOST_NOTICES:], f"Run {info.run_id}"],
        markdown=[
            f"## orch nightly {info.run_id}",
            render_notes(notices, "markdown"),
            render_changes(changes, "markdown"),
            markdown_text(advice_on(night)),
        ],
    )


def _news_of_failure(error: OrchError | OSError) -> News:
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


_TIMEOUT_S = 15.0


class _NoRedirects(HTTPRedirectHandler):
    """Refuses redirects. Following one would turn the POST into a GET and deliver nothing."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def check_webhook(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_sound = False
    if not (is_sound and url.isascii() and url.isprintable() and " " not in url):
        raise InputError("The webhook is no http:// or https:// URL. Check it; it is not shown.")


def post(url: str, lines: Sequence[str], **keys: object) -> None:
    """Sends JSON with `keys`, and with the lines as `text`, the key that Slack's webhooks read.

    The URL is a secret, so no message holds any part of it.
    """
    # Chat services take `<!channel>` and `<url|words>` as markup.
    text = html.escape("\n".join(lines), quote=False)
    body = json.dumps({"format_version": 1, "text": text, **keys}).encode()
    headers = {"Content-Type": "application/json", "User-Agent": f"orch/{__version__}"}
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    request = Posting(parts._replace(netloc=host).geturl(), body, headers)
    try:
        build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
    except (OSError, HTTPException, ValueError) as error:
        raise OrchError(
            f"The webhook did not take the summary ({_cause(error)}). Check its URL and service."
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, HTTPError):
        return f"HTTP status {error.code}"
    cause = error.reason if isinstance(error, URLError) else error
    return type(cause).__name__
