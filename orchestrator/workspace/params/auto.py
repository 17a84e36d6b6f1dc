"""A manifest's `auto`: what a param of that value stands for, on each kind of CPU."""

from dataclasses import replace

from orchestrator.schema.base import Params
from orchestrator.schema.errors import suggest
from orchestrator.workspace.features import read_requires
from orchestrator.workspace.params.values import read_params
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import validated

AUTO, OTHER = "auto", "other"


class Auto:
    def __init__(self, entries: dict[str, Node], defaults: Params) -> None:
        self._values = {
            key: read_params(validated(node, dict[str, Node])) for key, node in entries.items()
        }
        for key, node in entries.items():
            if read_requires(replace(node, value=key)) != (key,):
                raise node.error("give one CPU feature as /proc/cpuinfo names it, or 'other'.")
            for name in self._values[key]:
                if name not in defaults:
                    raise node.error(f"there is no param {quote(name)}. {suggest(name, defaults)}")
                if name not in self._values.get(OTHER, ()):
                    raise node.error(f"{name} has no value for other CPUs. Add one, under 'other'.")

    def features(self, params: Params) -> list[str]:
        """Those that would change something, in the order in which they are tried."""
        plain = self.resolved(params)
        return [each for each in self._values if self.resolved(params, each) != plain]

    def resolved(self, params: Params, feature: str = OTHER) -> Params:
        own = self._values.get(OTHER, {}) | self._values.get(feature, {})
        return params | {name: value for name, value in own.items() if params[name] == AUTO}
