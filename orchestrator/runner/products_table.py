"""What `orch build` made."""

import shlex
from collections.abc import Sequence

from orchestrator.display.tables import Cell, render_json, render_notes, render_table, render_text
from orchestrator.results.tables.cases import CASE_HEADERS, case_cells
from orchestrator.runner.products import Product

_DETAILS = ("status", "message", "vectorized", "triple", "cpu", "executable", "oracle")
_LEGEND = (
    "Beside each executable are its IR (.ll), assembly (.s), object (.o) and data files. "
    "Run with no arguments, it checks its output, times itself and prints JSON."
)


def render_products(products: Sequence[Product], format: str) -> str:
    if format == "json":
        return render_json(rows=[_json_row(product) for product in products])
    if format == "csv":
        rows = ([*case_cells(product.case), *_details(product)] for product in products)
        return render_table((*CASE_HEADERS, *_DETAILS), rows, format)
    table = render_table(("variant", "SIMD", "CPU", "executable"), map(_cells, products), format)
    notes = [
        f"{p.case.kernel} / {p.case.variant}: {p.outcome.message}"
        for p in products
        if p.outcome.message
    ]
    notes += dict.fromkeys(note for p in products if p.build for note in p.build.notes)
    notes += dict.fromkeys(
        f"{p.case.kernel} has no reference. Write its expected outputs first, with: "
        f"{shlex.quote(p.oracle)} --dump expected"
        for p in products
        if p.oracle
    )
    return "\n\n".join(
        filter(None, [table, render_text(_LEGEND, format), render_notes(notes, format)])
    )


def _cells(product: Product) -> list[Cell]:
    build = product.build
    if build is None:
        return [product.case.variant, None, None, product.outcome.status]
    return [
        product.case.variant,
        "yes" if build.vectorized else "no",
        build.cpu,
        product.executable,
    ]


def _details(product: Product) -> list[Cell]:
    build = product.build
    code: list[Cell] = [build.vectorized, build.triple, build.cpu] if build else [None] * 3
    return [
        product.outcome.status,
        product.outcome.message,
        *code,
        product.executable,
        product.oracle,
    ]


def _json_row(product: Product) -> dict[str, object]:
    details = dict(zip(_DETAILS, _details(product), strict=True))
    return {**product.case.model_dump(), **details, "flags": product.build and product.build.flags}
