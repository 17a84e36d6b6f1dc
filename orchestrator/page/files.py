"""Where a page goes. It is kept apart from the pages, which are slow to import."""

from pathlib import Path

from orchestrator.system.files import check_output_path, write_output


def check_page_path(path: Path) -> None:
    check_output_path(path, str(path), "the page", "page.html")


def save_page(path: Path, html: str) -> None:
    write_output(path, "the page", html.encode(errors="replace"))
