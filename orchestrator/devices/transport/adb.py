"""An Android device, by the shell that adb gives."""

import os
import re
import time

from orchestrator.devices.transport.command import CommandTransport
from orchestrator.devices.transport.framing import last_words
from orchestrator.display.units import listed
from orchestrator.schema.errors import AccessError, DeviceError, LinkError
from orchestrator.system.process import ask

_INSTALL = "Install Android's platform tools (on Debian: adb)."
_SETTLING = ("offline", "authorizing", "connecting")
_SETTLING_S = 3.0
"""A server that has just started lists its devices so for a moment."""
_OVER_THE_NETWORK = re.compile(r".+:\d+")


class AdbTransport(CommandTransport):
    def __init__(self, serial: str | None) -> None:
        super().__init__((), "It needs Android 10 or newer. Check that `adb shell` works.")
        self._serial = serial or os.environ.get("ANDROID_SERIAL") or None

    def connect(self, timeout_s: float) -> None:
        give_up = time.monotonic() + min(timeout_s, _SETTLING_S)
        states = _states(timeout_s)
        if (
            self._serial
            and self._serial not in states
            and _OVER_THE_NETWORK.fullmatch(self._serial)
        ):
            ask(["adb", "connect", self._serial], timeout_s, _INSTALL)
            states = _states(timeout_s)
        while self._may_change(states) and time.monotonic() < give_up:
            self._closed.wait(0.25)
            self._raise_if_closed()
            states = _states(timeout_s)
        self._command = ("adb", "-s", _usable(self._serial, states), "shell", "-T", "sh")
        super().connect(timeout_s)

    def _may_change(self, states: dict[str, str]) -> bool:
        own = [state for serial, state in states.items() if self._serial in (None, serial)]
        return not own or (len(own) == 1 and own[0] in _SETTLING)


def _states(timeout_s: float) -> dict[str, str]:
    done = ask(["adb", "devices"], timeout_s, _INSTALL)
    if done.returncode:
        raise DeviceError(
            f"adb failed ({last_words(done.stderr)}). Check that `adb devices` works."
        )
    return dict(re.findall(r"^([^\t\n]+)\t(.*?)\r?$", done.stdout.decode(errors="replace"), re.M))


def _usable(wanted: str | None, states: dict[str, str]) -> str:
    attached = listed(sorted(states), most=8)
    if not wanted and len(states) > 1:
        raise DeviceError(f"adb has several devices attached: {attached}. Name one with `serial`.")
    serial = wanted or next(iter(states), "")
    if serial not in states:
        fact = f"adb has no device {serial}" if serial else "adb has no device attached"
        raise LinkError(
            f"{fact}{f', only {attached}' if states else ''}. Plug it in or check its network, "
            "and switch on USB debugging in its developer options."
        )
    state = states[serial]
    if state in ("unauthorized", "authorizing"):
        raise AccessError(
            f"{serial} is unauthorized: it has not accepted this machine's key. Unlock it, and at "
            "the prompt for USB debugging choose Always allow."
        )
    if state in ("offline", "connecting"):
        raise LinkError(
            f"{serial} is offline: adb knows it, but it does not answer. Wake it and check its "
            "cable or network, then try: adb reconnect offline"
        )
    if state.startswith("no permissions"):
        raise AccessError(
            f"This user may not open {serial} on USB. Install udev rules for it (on Debian: "
            "android-sdk-platform-tools-common), and join the group plugdev."
        )
    if state != "device":
        raise DeviceError(f"{serial} is in {state} mode. Start Android on it: adb reboot")
    return serial
