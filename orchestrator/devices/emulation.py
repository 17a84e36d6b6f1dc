"""What a device with `transport: qemu` emulates."""

from orchestrator.schema.build import Target
from orchestrator.schema.errors import ToolchainError
from orchestrator.schema.events import Listener
from orchestrator.schema.inventory import Device
from orchestrator.toolchain.emulator import EVERY_FEATURE, emulation_of, qemu_launcher
from orchestrator.workspace.features import ARM_FEATURES
from orchestrator.workspace.profiles import Profile, load_profile

# What code for no CPU in particular may use. SME needs a mode of its own, and so `requires`.
_USED = ("asimd", "asimdhp", "asimddp", "i8mm", "bf16", "sve", "sve2")


def launcher_of(device: Device, listen: Listener) -> tuple[str, ...]:
    if device.transport != "qemu":
        return device.launcher
    profile = load_profile(device.profile) if device.profile else None
    if profile and profile.target.platform != "aarch64-linux":
        raise ToolchainError(
            f"qemu runs AArch64 Linux programs only, and {profile.name} needs others. "
            "Choose a profile such as raspberry-pi-5."
        )
    model = _model(device, profile)
    if device.vector_bits or device.cpu:
        return (*device.launcher, *emulation_of(model, device.vector_bits, listen).launcher)
    return (*device.launcher, *qemu_launcher(model, listen))


def departs_from(profile: Profile, device: Device) -> bool:
    """Tells whether qemu emulates another CPU than the one that the profile describes."""
    return device.transport == "qemu" and _model(device, profile) != profile.qemu_cpu


def emulated_target(target: Target, device: Device, profile: Profile, listen: Listener) -> Target:
    if device.transport != "qemu" or (target.has and not departs_from(profile, device)):
        return target
    model = _model(device, profile)
    has = emulation_of(model, None, listen).has
    if model != EVERY_FEATURE:
        return target.model_copy(update={"has": has})
    features = tuple(f"+{ARM_FEATURES[name]}" for name in _USED if name in has)
    return target.model_copy(update={"has": has, "cpus": ("generic",), "features": features})


def _model(device: Device, profile: Profile | None) -> str | None:
    if device.cpu not in (None, "generic"):
        return device.cpu
    if device.vector_bits:
        return EVERY_FEATURE
    return profile.qemu_cpu if profile else None
