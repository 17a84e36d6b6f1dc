"""The histories of the cases that the user asks about."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.networks.kernels.names import is_layer_kernel
from orchestrator.results.selection import Selection
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Case
from orchestrator.tracking.history.models import History
from orchestrator.tracking.history.summaries import iter_summaries
from orchestrator.tracking.history.tracks import histories_of


def read_histories(results: Path, selection: Selection, listen: Listener) -> list[History]:
    stored: list[Case] = []

    def admits(case: Case) -> bool:
        stored.append(case)
        return selection.admits(case)

    histories = histories_of(iter_summaries(results, listen), admits, listen)
    if not stored:
        raise InputError(
            f"{results}: no readable run of a real device here, and emulated times have no "
            "history. Make one with orch run, or name another folder with --results DIR."
        )
    _check_names(selection, stored)
    if not histories:
        raise InputError(f"{results}: no run has measured such a case. Leave out an option.")
    own = [each for each in histories if not is_layer_kernel(each.case.kernel)]
    if selection.kernels or len(own) in (0, len(histories)):
        return histories
    listen(Notice("The layers that orch model measured are left out. Name one with -k to see it."))
    return own


def _check_names(selection: Selection, stored: Sequence[Case]) -> None:
    choices = [
        *(("-d", "device", name, Selection(devices=[name])) for name in selection.devices),
        *(("-k", "kernel", name, Selection(kernels=[name])) for name in selection.kernels),
        *(
            ("--variant", "variant", name, Selection(variants=[name]))
            for name in selection.variants
        ),
    ]
    for option, field, name, alone in choices:
        if not any(map(alone.admits, stored)):
            hint = suggest(name, {getattr(case, field) for case in stored})
            raise InputError(f"{option} {name}: no such {field} has times on real hardware. {hint}")
