"""`orch doctor`: checks the controller, then every device at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from orchestrator.devices.jobs import Limits
from orchestrator.devices.session import Session
from orchestrator.doctor.controller import check_controller
from orchestrator.doctor.device import check_device
from orchestrator.doctor.examine import examine
from orchestrator.doctor.findings import Checkup, Finding
from orchestrator.doctor.launchd import check_launchd
from orchestrator.schema.errors import AccessError, OrchError, StoppedError
from orchestrator.schema.events import Listener, Progress, ignore
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import Request
from orchestrator.toolchain.llvm import Llvm
from orchestrator.workspace.inventory.load import inventory_of


def check_lab(request: Request, listen: Listener) -> list[Checkup]:
    inventory = inventory_of(request)
    findings, llvms = check_controller(inventory.devices, request.llvm, request.results)
    findings += tuple(check_launchd(request, inventory.devices))
    limits = Limits.from_timeout(request.timeout_s)
    sessions = {each.name: Session(each, "doctor", limits, ignore) for each in inventory.devices}

    def check(device: Device) -> Checkup:
        listen(Progress(device.name, "checking"))
        try:
            return Checkup(device.name, tuple(_visit(device, sessions[device.name], llvms)))
        finally:
            sessions[device.name].close()
            listen(Progress(device.name, "checked", finished=True))

    with ThreadPoolExecutor(len(sessions) or 1) as pool:
        try:
            visited = list(pool.map(check, inventory.devices))
        except BaseException:
            for session in sessions.values():
                session.close()
            raise
    skipped = [
        Checkup(name, (Finding.from_message("inventory", "skipped", reason),))
        for name, reason in inventory.skipped.items()
    ]
    return [Checkup(None, findings), *visited, *skipped]


def _visit(device: Device, session: Session, llvms: Sequence[Llvm]) -> Iterator[Finding]:
    stage = "connection"
    try:
        session.connect()
        if device.ssh:
            yield Finding("login", "ok", "The host key is known, and the login works.")
        stage = "probe"
        yield from check_device(device, examine(device, session), llvms)
    except StoppedError:
        raise
    except OrchError as error:
        if isinstance(error, AccessError):
            stage = "host key" if "host key" in str(error).lower() else "login"
        yield Finding.from_message(stage, "problem", error)
        yield Finding("the rest", "unknown", "Not checked.")
