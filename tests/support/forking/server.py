"""Imports the package once, and forks an `orch` for each request of client.py.

    python -m tests.support.forking.server LISTENING_DESCRIPTOR

A request is two descriptors, for stdout and stderr, and a line of JSON. The answer is a line with
the command's process id, and later one with its exit status. The server ends with its own input.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import cache

# The package imports these on first use.
_LAZY_LIBRARIES = ("matplotlib.figure", "matplotlib.backends.backend_svg", "ml_dtypes")


@cache
def _preload():
    import orchestrator
    from orchestrator.schema.base import Model

    gc.disable()
    for module in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
        if not module.name.endswith((".__main__", ".worker")):  # Those are programs.
            # A module that is broken then fails only the commands that import it.
            with suppress(Exception):
                importlib.import_module(module.name)
    for name in _LAZY_LIBRARIES:
        importlib.import_module(name)
    models = [Model]
    for model in models:
        model.model_rebuild(raise_errors=False)
        models += model.__subclasses__()
    # A collection in a child would else write to, and so copy, every page.
    gc.freeze()
    gc.enable()


def _serve(listener):
    """Forks for each client, and returns its connection in the child alone."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        _preload()
        client, _ = listener.accept()
        if os.fork() == 0:
            return client
        client.close()
        _reap()
    _reap()
    os._exit(0)


def _reap():
    """Collects the children that have ended, whose CPU time then counts as the test run's."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become_command(client):
    """Forks again, and returns in the child. The parent tells the client how the child ended."""
    _, (stdout, stderr), _, _ = socket.recv_fds(client, 1, 2)
    with client.makefile("rb") as request:
        arguments, cwd, environment = json.loads(request.readline())
    if pid := os.fork():
        os.close(stdout)
        os.close(stderr)
        with suppress(OSError):
            client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setsid()
    # A suite that was started in the background has handed down an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    client.sendall(b"%d\n" % os.getpid())
    sys.stdin = _redirected(sys.stdin, os.open(os.devnull, os.O_RDONLY))
    sys.stdout, sys.stderr = _redirected(sys.stdout, stdout), _redirected(sys.stderr, stderr)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv[1:], sys.path[0] = arguments, cwd


def _redirected(stream, descriptor):
    """Returns a new stream with the old one's number, since a stream remembers its kind of file."""
    number = os.dup2(descriptor, stream.fileno())
    os.close(descriptor)
    buffering = 1 if stream is sys.stderr else -1
    return os.fdopen(number, stream.mode, buffering, stream.encoding, stream.errors, closefd=False)


def _run_command(statuses):
    try:
        runpy.run_module("orchestrator", run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        statuses.append(stop.code)
        raise


def _skip_teardown(statuses):
    """Exits at once, since freeing all the modules would take longer than most commands do.

    It runs after Python has waited for the threads and called every other exit handler. An
    ending that is out of the ordinary is left to Python.
    """
    if statuses and isinstance(statuses[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


if __name__ == "__main__":
    exit_statuses = []
    atexit.register(_skip_teardown, exit_statuses)
    with socket.socket(fileno=int(sys.argv[1])) as listener, _serve(listener) as client:
        _become_command(client)
    _run_command(exit_statuses)
