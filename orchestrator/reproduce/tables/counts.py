"""A network's published figures beside our count, each with the convention that it needs."""

from collections.abc import Iterator

from orchestrator.display import units
from orchestrator.display.tables import render_notes, render_table
from orchestrator.reproduce.models import Counted, Counting, Recount

_HEADERS = ("figure", "published", "counted", "deviation", "tolerance", "verdict")
_CONVENTIONS = {
    "fused": "convolution and FC layers, and residual adds as two reads and a write",
    "conv-fc": "convolution and FC layers alone",
    "all": "every operator, none fused",
}
_LAYERS = {
    "depthwise": "all depthwise layers",
    "stride-1-depthwise": "depthwise layers of stride 1 alone",
}


def count_blocks(counted: Counted, format: str) -> Iterator[str]:
    yield render_table(_HEADERS, map(_cells, counted.recounts), format, right=(1, 2, 3, 4))
    yield render_notes([*map(convention_of, counted.recounts), *counted.table.notes], format)


def convention_of(recount: Recount) -> str:
    published = recount.published
    text = f"{_label(recount)}: counting {_way(published)} ({recount.layers} layers)"
    if published.ridge:
        return f"{text}, {_intensity(recount.intensity)} against the ridge."
    if published.contrast:
        text += (
            f". Counting {_way(published.contrast)} ({recount.contrast_layers}) gives "
            f"{_intensity(recount.contrast_intensity)}"
        )
    return f"{text}. {published.note or ''}".rstrip()


def _cells(recount: Recount) -> list[str]:
    published = recount.published
    if published.ridge:
        bound = f"{recount.bound}-bound" if recount.bound else units.MISSING
        return [_label(recount), f"{published.bound}-bound", bound, "", "", recount.verdict]
    return [
        _label(recount),
        f"{published.intensity:g} MAC/byte",
        _intensity(recount.intensity),
        units.percent(recount.deviation, signed=True),
        f"±{published.within:g}",
        recount.verdict,
    ]


def _label(recount: Recount) -> str:
    published = recount.published
    return published.label + (f", ridge {published.ridge:g}" if published.ridge else "")


def _way(counting: Counting) -> str:
    return _LAYERS.get(counting.layers) or _CONVENTIONS[counting.convention]


def _intensity(value: float | None) -> str:
    return "nothing" if value is None else f"{value:.3f} MAC/byte"
