"""The warnings on the run's measurements, gathered by their kind."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.results.models import Row
from orchestrator.schema.base import grouped

_GRAVE_KINDS = ("not checked", "spoiled", "beats its roof", "never quiet", "noisy")
_TITLES = {
    "spoiled": "Resting on spoiled rounds",
    "rounds left out": "Spoiled rounds left out",
    "beats its roof": "Faster than the roofline allows",
    "unpaired": "No speed-up",
    "note": "Notes from the run",
}


@dataclass(frozen=True)
class Observation:
    """What was seen alike in some cases of one device."""

    text: str
    rows: Sequence[Row]

    @property
    def subject(self) -> str:
        """Names the cases as closely as one device, kernel and variant can."""
        first = self.rows[0]
        if len({row.kernel_label for row in self.rows}) > 1:
            return first.device
        if len({row.variant for row in self.rows}) > 1:
            return f"{first.device} / {first.kernel_label}"
        return first.label


@dataclass(frozen=True)
class CautionGroup:
    title: str
    cases: int
    observations: Sequence[Observation]
    advice: str


def caution_groups(rows: Sequence[Row]) -> list[CautionGroup]:
    """Returns a group for each kind of warning that the rows have, the gravest first."""
    found = [(row, caution) for row in rows for caution in row.cautions]
    by_kind = grouped(found, lambda pair: pair[1].kind)
    groups = []
    for kind in dict.fromkeys([*_GRAVE_KINDS, *by_kind]):
        if own := by_kind.get(kind):
            alike = grouped(own, lambda pair: (pair[0].device, pair[1].observation))
            advice = list(dict.fromkeys(caution.advice for _, caution in own))
            group = CautionGroup(
                title=_TITLES.get(kind, kind.capitalize()),
                cases=len({row.key for row, _ in own}),
                observations=[
                    Observation(text, [row for row, _ in same]) for (_, text), same in alike.items()
                ],
                advice=" ".join(advice[:2]).strip(),
            )
            groups.append(group)
    return groups
