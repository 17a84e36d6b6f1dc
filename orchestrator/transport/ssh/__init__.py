"""A device behind an SSH server."""

from orchestrator.transport.ssh.transport import SshTransport

__all__ = ["SshTransport"]
