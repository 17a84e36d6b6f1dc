"""What every subcommand does with its words: it refuses an option that would be dropped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from orchestrator.schema.errors import InputError

LAST_ONE_COUNTS = (
    "--hosts", "--results", "--format", "--budget", "--timeout", "--rerun-budget", "--threshold",
    "--tolerance", "--trials", "--keep",
)  # fmt: skip
"""Settings and limits, which a wrapper such as `make run` gives first and its user overrides."""

_SWITCHES = {"html": "page", "rerun_budget": "rerun"}
"""For an option that has no use once a switch is off, that switch."""


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        _refuse_repeats(given)
        rest = super().parse_args(ctx, args)
        _refuse_switched_off(ctx.params)
        return rest


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


def _refuse_repeats(given: Iterable[Any]) -> None:
    """Refuses a second value for an option that takes one, since typer would drop the first."""
    for param, count in Counter(given).items():
        takes_one = isinstance(param, TyperOption) and not (param.multiple or param.is_flag)
        if count > 1 and takes_one and param.opts[0] not in LAST_ONE_COUNTS:
            raise InputError(
                f"{param.opts[0]} is given {count} times, and this command takes one. "
                "Run it once for each."
            )


def _refuse_switched_off(values: Mapping[str, object]) -> None:
    for name, switch in _SWITCHES.items():
        if values.get(switch) is False and values.get(name) is not None:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} has no use with --no-{switch}. Leave one out.")


def _without_types(params: list[Any]) -> list[Any]:
    """Keeps Python's types out of the help: `<bool>` on a flag, `<list[str]>` beside a name."""
    for param in params:
        if isinstance(param, TyperOption) and param.is_flag:
            param.metavar = ""
        elif isinstance(param, TyperArgument) and param.metavar:
            param.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
    return params
