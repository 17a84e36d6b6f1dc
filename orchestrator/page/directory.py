"""What ties the page's sections together: each case's finding, its links and its filter words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.page.alarms import HEADLINE_WORDS
from orchestrator.page.findings import Finding
from orchestrator.schema.case import Case


class Link(NamedTuple):
    text: str
    address: str


@dataclass(frozen=True)
class Directory:
    """Each mapping goes by a case's key."""

    findings: Mapping[object, Finding]
    outcomes: Mapping[object, str]
    """The night's verdicts, such as `newly failing`."""
    history_addresses: Mapping[object, str]
    loop_addresses: Mapping[object, str]
    has_several_llvms: bool

    def finding(self, case: Case) -> Finding | None:
        return self.findings.get(case.key)

    def findings_among(self, cases: Iterable[Case]) -> list[Finding]:
        """Returns the findings of these cases, alarms before warnings and the largest first."""
        found = filter(None, map(self.finding, cases))
        return sorted(found, key=lambda each: (each.tone != "bad", -(each.ratio or 1)))

    def label(self, case: Case) -> str:
        return f"{case.label} / LLVM {case.llvm}" if self.has_several_llvms else case.label

    def links(self, case: Case) -> list[Link]:
        """Returns links to the case's history and loop, as far as the page has them."""
        places = {"History": self.history_addresses, "Loop": self.loop_addresses}
        return [Link(text, found[case.key]) for text, found in places.items() if case.key in found]

    def names(self, cases: Iterable[Case], *more: str) -> str:
        """Returns what the filter searches for an element about these cases: a line for each."""
        return "\n".join(" ".join([*self._words(case), *more]) for case in cases)

    def _words(self, case: Case) -> list[str]:
        words = [self.label(case), self.outcomes.get(case.key, "")]
        if finding := self.finding(case):
            _, plural = HEADLINE_WORDS[finding.category]
            words += [finding.label, finding.category, plural, finding.quantity, finding.figure]
        return list(dict.fromkeys(filter(None, words)))
