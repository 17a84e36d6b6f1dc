"""`orch doctor`: checks the controller, then every device at once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from orchestrator.devices.jobs import Limits
from orchestrator.devices.lab import boards_of
from orchestrator.devices.parallel import Worker, run_in_parallel
from orchestrator.devices.targets import identify
from orchestrator.devices.visit import Visit
from orchestrator.doctor.controller import check_controller
from orchestrator.doctor.device import check_device
from orchestrator.doctor.examine import examine
from orchestrator.doctor.findings import Checkup, Finding
from orchestrator.doctor.launchd import check_launchd
from orchestrator.doctor.pool import check_pool
from orchestrator.schema.errors import AccessError, BusyError, OrchError, StoppedError
from orchestrator.schema.events import Listener, Progress, ignore
from orchestrator.schema.inventory import Device
from orchestrator.schema.request import Request
from orchestrator.schema.results import DeviceRecord
from orchestrator.toolchain.llvm import Llvm
from orchestrator.workspace.inventory.load import inventory_of

_IF_QUEUED = "A run would wait on. To wait longer here, give --timeout."


def check_lab(request: Request, listen: Listener) -> list[Checkup]:
    inventory = inventory_of(request)
    boards = boards_of(inventory.devices)
    findings, llvms = check_controller(boards, request.llvm, request.results)
    findings += tuple(check_launchd(request, inventory.devices))
    limits = Limits.from_timeout(request.timeout_s)
    seen: dict[str, tuple[Checkup, DeviceRecord | None]] = {}

    def check(board: Device, worker: Worker) -> None:
        listen(Progress(board.label, "checking"))
        # Nobody waits hours for a check.
        wait_s = min(board.max_wait_s or limits.timeout_s, limits.timeout_s)
        visit = Visit(board.model_copy(update={"max_wait_s": wait_s}), "doctor", limits, ignore)
        with worker.visiting(visit):
            checkup = Checkup(board.label, tuple(_visit(visit, llvms)))
        seen[board.label] = checkup, getattr(visit, "record", None)
        listen(Progress(board.label, "checked", finished=True))

    run_in_parallel([partial(check, board) for board in boards], boards)
    checkups = [Checkup(None, findings)]
    for device in inventory.devices:
        checkups += (seen[board.label][0] for board in device.boards)
        if device.pool:
            records = {board.member or "": seen[board.label][1] for board in device.pool}
            checkups.append(Checkup(device.name, tuple(check_pool(records))))
    for name, reason in inventory.skipped.items():
        checkups.append(Checkup(name, (Finding.from_message("inventory", "skipped", reason),)))
    return checkups


def _visit(visit: Visit, llvms: Sequence[Llvm]) -> Iterator[Finding]:
    lender = visit.device.lender
    stage = lender or "connection"
    try:
        visit.acquire()
        device, session = visit.device, visit.session
        if lender:
            yield Finding(lender, "ok", f"It gave {device.member}.")
        stage = "connection"
        session.connect()
        if device.ssh:
            yield Finding("login", "ok", "The host key is known, and the login works.")
        elif not device.is_on_controller:
            yield Finding("connection", "ok", "It gives a shell.")
        stage = "probe"
        seen = examine(device, session)
        with suppress(OrchError):
            visit.record = identify(device, seen.facts)
        yield from check_device(device, seen, llvms)
    except StoppedError:
        raise
    except OrchError as error:
        if isinstance(error, AccessError) and stage == "connection":
            stage = "host key" if "host key" in str(error).lower() else "login"
        finding = Finding.from_message(stage, "problem", error)
        if isinstance(error, BusyError):
            finding = Finding(stage, "warning", finding.fact, _IF_QUEUED)
        yield finding
        yield Finding("the rest", "unknown", "Not checked.")
