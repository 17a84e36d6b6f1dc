"""A device behind an SSH server."""

from orchestrator.devices.transport.ssh.transport import SshTransport

__all__ = ["SshTransport"]
