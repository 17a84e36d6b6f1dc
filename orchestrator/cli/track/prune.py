"""`orch prune`: free the space that old runs' kernel objects and data take."""

from typing import Annotated

from orchestrator.cli import options
from orchestrator.cli.console import show
from orchestrator.cli.options import option


def prune(
    keep: Annotated[int, option("N", "Keep what the newest N runs need.", min=0)] = 30,
    dry_run: Annotated[bool, option("--dry-run", "List what would go; remove nothing.")] = False,
    results: options.Results = options.DEFAULT_RESULTS,
) -> None:
    """Remove old runs' kernel objects and data. Samples and baselines stay."""
    from orchestrator.display.tables import printable
    from orchestrator.display.units import counted, size
    from orchestrator.tracking.nightly.prune import prune_objects

    pruned = prune_objects(results, keep, dry_run)
    for path in pruned.removed if dry_run else ():
        show(printable(str(path)))
    count, freed = counted(len(pruned.removed), "file", ""), size(sum(pruned.removed.values()))
    done = "Would remove" if dry_run else "Removed"
    show(f"{done} {count} ({freed}), leaving {pruned.kept}.")
