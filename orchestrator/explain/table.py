"""What `orch explain` prints: a table of the variants, the reasons, and the hot loops."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from orchestrator.display import tables, units
from orchestrator.explain.models import Explanation, Findings, Gain, Reason, Split
from orchestrator.schema.base import grouped, kernel_label, params_text
from orchestrator.schema.results import Case
from orchestrator.toolchain.code.loops import HotLoop

_HEADERS = (
    "variant", "vector", "unroll", "elements", "overlap check", "remainder",
    "stack ld/st", "est. cycles",
)  # fmt: skip
_LOOP_KEYS = (
    "lanes", "vector_bits", "unroll", "elements", "remainder", "stack_loads", "stack_stores",
    "instructions", "ordered_reduction",
)  # fmt: skip
_LISTING_LINES = 40


def render_findings(findings: Findings, format: str) -> str:
    explanations, splits, run_id = findings
    if format == "json":
        return tables.render_json(
            run_id=run_id, rows=[_row(e) for e in explanations], splits=splits
        )
    if format == "csv":
        return _csv(explanations, splits)
    sections: list[str] = []
    for _, group in groupby(explanations, lambda e: e.case.model_copy(update={"variant": ""})):
        sections += _section(list(group), format)
    if splits:
        sections += _split_section(splits, format)
    return "\n\n".join(section for section in sections if section)


def _row(explanation: Explanation) -> dict[str, object]:
    loop, build, estimate = explanation.loop, explanation.build, explanation.estimate
    return {
        **explanation.case.model_dump(),
        "status": explanation.status,
        "message": explanation.message,
        "triple": build and build.triple,
        "cpu": build and build.cpu,
        "vectorized": build and build.vectorized,
        **{key: loop and getattr(loop, key) for key in _LOOP_KEYS},
        "loop_depth": loop and loop.depth,
        "overlap_check": explanation.overlap_check,
        "estimated_cycles_per_iteration": estimate and estimate.cycles_per_iteration,
        "estimated_cycles_per_element": estimate and estimate.cycles_per_element,
        "estimate_model": estimate and estimate.model,
        "reasons": explanation.reasons,
        "notes": explanation.notes,
        "assembly": loop and loop.lines,
    }


def _csv(explanations: Sequence[Explanation], splits: Sequence[Split]) -> str:
    rows = []
    for explanation in explanations:
        row = _row(explanation)
        del row["assembly"]
        row["params"] = params_text(explanation.case.params)
        row["reasons"] = " ".join(map(_reason, explanation.reasons))
        row["notes"] = " ".join(explanation.notes)
        if splits:
            split = next((s for s in splits if _is_split_of(s, explanation.case)), None)
            for part in ("scalar", "simd"):
                gain = split and getattr(split, part)
                row[f"{part}_speedup"] = gain and gain.value
        rows.append(row)
    cells = [
        [v if isinstance(v, str | int | float) else None for v in row.values()] for row in rows
    ]
    return tables.render_table(list(rows[0]), cells, "csv")


def _is_split_of(split: Split, case: Case) -> bool:
    fields = case.model_dump(exclude={"variant"})
    return case.variant == "opt3_llc3" and fields == split.model_dump(include=set(fields))


def _section(group: Sequence[Explanation], format: str) -> Iterator[str]:
    case = group[0].case
    build = next((explanation.build for explanation in group if explanation.build), None)
    target = f" ({build.cpu}, {build.triple})" if build else ""
    yield tables.render_heading(
        f"{_kernel(case)} for {case.device}{target}, LLVM {case.llvm}", format
    )
    yield tables.render_table(_HEADERS, map(_cells, group), format, right=(2, 3, 6, 7))
    if any(explanation.loop for explanation in group):
        yield tables.render_text(_legend(group), format)
    said: dict[str, list[str]] = {}
    for explanation in group:
        own_cpu = explanation.build and build and explanation.build.cpu != build.cpu
        cpu = [f"Built for {explanation.build.cpu}."] if explanation.build and own_cpu else []
        texts = [explanation.message, *map(_reason, explanation.reasons), *explanation.notes, *cpu]
        for text in filter(None, texts):
            said.setdefault(text, []).append(explanation.case.variant)
    yield tables.render_notes(
        (f"{', '.join(names)}: {text}" for text, names in said.items()), format
    )
    yield from _listings(group, format)


def _cells(explanation: Explanation) -> list[tables.Cell]:
    loop, estimate = explanation.loop, explanation.estimate
    if loop is None:
        state = "no loop" if explanation.status == "ok" else explanation.status.replace("_", " ")
        return [explanation.case.variant, state, *[None] * (len(_HEADERS) - 2)]
    return [
        explanation.case.variant,
        _vector(loop),
        loop.unroll if loop.depth else "full",
        loop.elements,
        units.MISSING if explanation.overlap_check is None else explanation.overlap_check,
        loop.remainder,
        f"{loop.stack_loads}/{loop.stack_stores}",
        units.number(estimate.cycles_per_element if estimate else None),
    ]


def _vector(loop: HotLoop) -> str:
    if loop.vector_bits is None:
        return "scalar"
    return f"{loop.lanes}{'+' * loop.scalable} × {loop.vector_bits // loop.lanes} bit"


def _legend(group: Sequence[Explanation]) -> str:
    text = "Elements and stack accesses are per iteration of the hot loop."
    estimated = [(e.estimate.model, e.build.cpu) for e in group if e.estimate and e.build]
    if not estimated:
        return text
    models = dict.fromkeys(
        m if m == cpu else f"{m} (standing in for {cpu})" for m, cpu in estimated
    )
    text += (
        f" Cycles are per element: an estimate from llvm-mca's model of {', '.join(models)}, "
        "with all data in L1, and no measurement."
    )
    if any(model.startswith("apple") for model, _ in estimated):
        text += " LLVM models Apple's cores on a much older one, so compare rows only."
    return text


def _reason(reason: Reason) -> str:
    quote = f'\nLLVM says: "{reason.llvm_says}"' if reason.llvm_says else ""
    return reason.text + quote + (f"\nTry: {reason.advice}" if reason.advice else "")


def _listings(group: Sequence[Explanation], format: str) -> Iterator[str]:
    for same in grouped(group, lambda each: each.loop and each.loop.lines).values():
        loop, estimate = same[0].loop, same[0].estimate
        if loop is None:
            continue
        kind = "hot loop" if loop.depth else "unrolled code"
        names = ", ".join(explanation.case.variant for explanation in same)
        cycles = estimate and units.number(estimate.cycles_per_iteration)
        cost = f", an estimated {cycles} cycles" if cycles else ""
        title = tables.render_text(
            f"{names}: {kind}, {loop.instructions} instructions{cost}", format
        )
        shown = [tables.printable(line) for line in loop.lines]
        if len(group) > 1 and len(shown) > _LISTING_LINES + 1:
            hidden = len(shown) - _LISTING_LINES
            more = f"    ... {hidden} more lines: choose one --variant to see all"
            shown[_LISTING_LINES - 4 : -4] = [more]
        if format == "markdown":
            yield "\n".join([title, "", *(f"    {line}" for line in shown)])
        else:
            yield "\n".join([title, *(f"  {line}" for line in shown)])


def _split_section(splits: Sequence[Split], format: str) -> Iterator[str]:
    yield tables.render_heading("Where the measured speed-up of opt3_llc3 comes from", format)
    if measured := [split for split in splits if split.total]:
        headers = ("device", "kernel", "LLVM", "scalar optimisation", "SIMD", "together")
        rows = [
            [s.device, _kernel(s), s.llvm, _gain(s.scalar), _gain(s.simd), _gain(s.total)]
            for s in measured
        ]
        yield tables.render_table(headers, rows, format, right=(3, 4, 5))
        yield tables.render_text(
            "Scalar optimisation is opt0_llc0 to opt3_novec; SIMD is opt3_novec to opt3_llc3. "
            "Their product is close to the whole. Margins are 95% intervals.",
            format,
        )
    notes = (f"{s.device} / {_kernel(s)}: {s.message}" for s in splits if s.message)
    yield tables.render_notes(dict.fromkeys(notes), format)


def _gain(gain: Gain | None) -> str:
    if gain is None:
        return units.MISSING
    return (
        f"{units.ratio(gain.value)} {units.whole_margin(gain.value, gain.low, gain.high)}".rstrip()
    )


def _kernel(subject: Case | Split) -> str:
    return kernel_label(subject.kernel, subject.params, subject.dtype)
