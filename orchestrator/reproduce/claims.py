"""The claim about speed, and how any claim's evidence becomes its verdict."""

from collections.abc import Sequence

from orchestrator.reproduce.models import Claim, Evidence, Holding, Sheet
from orchestrator.reproduce.published import Check

SEVERAL_TIMES = 3.0
_RIVALS = ("opt0_llc0", "opt0_llc3", "opt3_llc0")
_NEEDED = (*_RIVALS, "opt3_llc3", "clang_O3")


def weigh(check: Check, text: str, evidence: Sequence[Evidence]) -> Claim:
    """Other hardware has a say only where the published hardware has none."""
    tested = [each for each in evidence if each.verdict != "not testable here"]
    deciding = [each for each in tested if not each.other_hardware] or tested
    verdict: Holding = "holds" if deciding else "not testable here"
    return Claim(
        check=check,
        text=text,
        verdict="fails" if any(each.verdict == "fails" for each in deciding) else verdict,
        other_hardware=any(each.other_hardware for each in deciding),
        evidence=tuple(evidence),
    )


def speed_order(sheet: Sheet, tolerance_percent: float) -> Evidence:
    """By the published method's times."""
    where = sheet.device or sheet.published_device or ""
    rows = [line.published_method for line in sheet.lines if line.published_method]
    ns = {row.variant: row.median_ns for row in rows if row.median_ns}
    if obstacle := _obstacle(sheet, ns):
        return Evidence(where=where, verdict="not testable here", text=obstacle)
    llc_gain = ns["opt0_llc0"] / ns["opt0_llc3"]
    rival = min(_RIVALS, key=ns.__getitem__)
    lead = ns[rival] / ns["opt3_llc3"]
    gap_percent = 100 * (ns["opt3_llc3"] / ns["clang_O3"] - 1)
    parts = {
        f"llc -O3 alone gains {llc_gain:.1f}× (needs {SEVERAL_TIMES:g}×)": llc_gain
        >= SEVERAL_TIMES,
        f"opt3_llc3 is {lead:.2f}× as fast as {rival}, the best of the other three": lead > 1,
        f"its time is {gap_percent:+.0f}% from clang_O3's (needs ±{tolerance_percent:g}%)": (
            abs(gap_percent) <= tolerance_percent
        ),
    }
    found = evidence_of(where, parts)
    return found.model_copy(update={"other_hardware": sheet.standing != "matching"})


def evidence_of(where: str, parts: dict[str, bool]) -> Evidence:
    """`parts` are observations, each with whether the claim predicts it."""
    text = "; ".join(
        part if fits else f"{part} [against the claim]" for part, fits in parts.items()
    )
    verdict: Holding = "holds" if all(parts.values()) else "fails"
    return Evidence(where=where, verdict=verdict, text=f"{text}.")


def _obstacle(sheet: Sheet, ns: dict[str, float]) -> str | None:
    if sheet.device is None:
        return "no such device was measured."
    if sheet.standing == "emulated":
        return "an emulator's times say nothing of a device."
    missing = [name for name in _NEEDED if name not in ns]
    return f"no time for {', '.join(missing)}." if missing else None
