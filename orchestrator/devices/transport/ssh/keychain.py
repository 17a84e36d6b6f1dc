"""Keys whose passphrase is in a Mac's keychain, which only Apple's own ssh programs may read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.schema.errors import ToolchainError
from orchestrator.system.process import started


@contextmanager
def keychain_agent(budget: Budget) -> Iterator[str | None]:
    """Yields the socket of an agent that holds those keys for one login, or None.

    The user's own agent will not do: a scheduled job may have none, and it may be forwarded.
    """
    with TemporaryDirectory(prefix="orch-") as folder, ExitStack() as running:
        socket, is_loaded = f"{folder}/agent", False
        with suppress(ToolchainError, TimeoutError):
            command = ["ssh-agent", "-D", "-a", socket]
            agent = running.enter_context(started(command, Path(folder), PIPE))
            assert agent.stdout
            # It prints its socket's name once it listens.
            budget.call(agent.stdout.readline)
            command = ["ssh-add", "-q", "--apple-load-keychain"]
            quietly = {
                "SSH_AUTH_SOCK": socket,
                "SSH_ASKPASS_REQUIRE": "force",
                "SSH_ASKPASS": "false",
            }
            with started(command, Path(folder), DEVNULL, quietly) as loading:
                # Its status may be that of another key, which has been deleted.
                budget.call(loading.wait)
            is_loaded = True
        yield socket if is_loaded else None
