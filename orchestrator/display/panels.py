"""Small tables that share their row labels, set side by side as far as the width allows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from wcwidth import wrap

from orchestrator.display import tables

_LABEL_WIDTH = 32
_TITLE_WIDTH = 36
_DIVIDER = " | "


@dataclass(frozen=True)
class Panel:
    """One device's columns. A row is its cells, or one text that spans them."""

    name: str
    subtitle: str
    headers: Sequence[str]
    rows: dict[str, Sequence[str] | str]
    right: Collection[int] = ()
    footer: Sequence[str] = ()


def render_panels(
    corner: str, panels: Sequence[Panel], format: str, footer_label: str = ""
) -> list[str]:
    """As many tables as it takes. `corner` heads the row labels."""
    labels = list(dict.fromkeys(label for panel in panels for label in panel.rows))
    label_width = min(_LABEL_WIDTH, max(map(tables.width_of, [corner, footer_label, *labels])))
    strips: list[list[_Drawn]] = [[]]
    used = label_width
    for panel in panels:
        drawn = _Drawn(panel, labels, tables.WIDTH - label_width - len(_DIVIDER))
        if strips[-1] and used + len(_DIVIDER) + drawn.width > tables.WIDTH:
            strips.append([])
            used = label_width
        strips[-1].append(drawn)
        used += len(_DIVIDER) + drawn.width
    if format == "markdown":
        return [_markdown(corner, labels, [d.panel for d in s], footer_label) for s in strips]
    return [_text(corner, labels, strip, footer_label, label_width) for strip in strips]


class _Drawn:
    """A panel as lines of text."""

    def __init__(self, panel: Panel, labels: Sequence[str], room: int) -> None:
        cells = {label: row for label, row in panel.rows.items() if not isinstance(row, str)}
        header, *lines = tables.aligned([panel.headers, *cells.values()], panel.right)
        by_label = dict(zip(cells, lines, strict=True))
        self.panel = panel
        self.header = header if cells else ""
        self.lines = [by_label.get(label, str(panel.rows.get(label, ""))) for label in labels]
        prose = max(map(tables.width_of, [panel.name, panel.subtitle, *panel.footer]))
        table = max(map(tables.width_of, [self.header, *self.lines]))
        self.width = min(room, max(table, min(prose, _TITLE_WIDTH), 1))


def _text(
    corner: str, labels: Sequence[str], strip: list[_Drawn], footer_label: str, label_width: int
) -> str:
    widths = [label_width, *(drawn.width for drawn in strip)]

    def band(*cells: Sequence[str]) -> list[str]:
        columns = [
            [part for line in cell for part in _folded(line, width)]
            for cell, width in zip(cells, widths, strict=True)
        ]
        return [
            _DIVIDER.join(map(_padded, parts, widths)).rstrip()
            for parts in zip_longest(*columns, fillvalue="")
        ]

    rule = "-+-".join("-" * width for width in widths)
    lines = band([], *([d.panel.name, *filter(None, [d.panel.subtitle])] for d in strip))
    lines += [*band([corner], *([drawn.header] for drawn in strip)), rule]
    for index, label in enumerate(labels):
        lines += band([label], *([drawn.lines[index]] for drawn in strip))
    if any(drawn.panel.footer for drawn in strip):
        lines += [rule, *band([footer_label], *(drawn.panel.footer for drawn in strip))]
    return "\n".join(lines)


def _markdown(corner: str, labels: Sequence[str], strip: list[Panel], footer_label: str) -> str:
    headers, right, notes = [corner], [], []
    rows = [[label] for label in labels]
    for panel in strip:
        right += [len(headers) + column for column in panel.right]
        headers += [f"{panel.name}: {panel.headers[0]}", *panel.headers[1:]]
        for row in rows:
            cells = panel.rows.get(row[0], "")
            if isinstance(cells, str):
                cells = [cells] + [""] * (len(panel.headers) - 1)
            row += [" ".join(cell.split()) for cell in cells]
        footer = f"{footer_label} {'; '.join(panel.footer)}" if panel.footer else ""
        if facts := "; ".join(filter(None, [panel.subtitle, footer])):
            notes.append(f"{panel.name}: {facts}")
    table = tables.render_table(headers, rows, "markdown", right)
    return f"{table}\n\n{tables.render_notes(notes, 'markdown')}".rstrip()


def _folded(text: str, width: int) -> list[str]:
    line = tables.printable(text)
    return [line] if tables.width_of(line) <= width else wrap(line, width)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - tables.width_of(text))
