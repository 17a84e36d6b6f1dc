"""Posting a summary. The URL is a secret, so no message holds any part of it."""

import base64
import html
import json
from collections.abc import Sequence
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from orchestrator import __version__
from orchestrator.schema.errors import InputError, OrchError

_TIMEOUT_S = 15.0


class _NoRedirects(HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and report success with nothing delivered."""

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
    """Sends JSON with `keys`, and with the lines as `text`, the key that Slack's webhooks read."""
    # Chat services take `<!channel>` and `<url|words>` as markup.
    text = html.escape("\n".join(lines), quote=False)
    body = json.dumps({"format_version": 1, "text": text, **keys}).encode()
    headers = {"Content-Type": "application/json", "User-Agent": f"orch/{__version__}"}
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    request = Request(parts._replace(netloc=host).geturl(), body, headers)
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
