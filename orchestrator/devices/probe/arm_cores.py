"""ARM cores by the implementer and part numbers in /proc/cpuinfo."""

_ARM = 0x41

# Slowest first: where sysfs gives no capacities or clocks, this order picks the fast cluster.
_NAMES = {
    (_ARM, 0xD04): "Cortex-A35",
    (_ARM, 0xD03): "Cortex-A53",
    (_ARM, 0xD05): "Cortex-A55",
    (_ARM, 0xD46): "Cortex-A510",
    (_ARM, 0xD80): "Cortex-A520",
    (_ARM, 0xD07): "Cortex-A57",
    (_ARM, 0xD08): "Cortex-A72",
    (_ARM, 0xD09): "Cortex-A73",
    (_ARM, 0xD0A): "Cortex-A75",
    (_ARM, 0xD0B): "Cortex-A76",
    (_ARM, 0xD0C): "Neoverse-N1",
    (_ARM, 0xD0D): "Cortex-A77",
    (_ARM, 0xD41): "Cortex-A78",
    (_ARM, 0xD42): "Cortex-A78AE",
    (_ARM, 0xD4B): "Cortex-A78C",
    (_ARM, 0xD47): "Cortex-A710",
    (_ARM, 0xD49): "Neoverse-N2",
    (_ARM, 0xD4D): "Cortex-A715",
    (_ARM, 0xD81): "Cortex-A720",
    (_ARM, 0xD87): "Cortex-A725",
    (_ARM, 0xD8E): "Neoverse-N3",
    (_ARM, 0xD44): "Cortex-X1",
    (_ARM, 0xD40): "Neoverse-V1",
    (_ARM, 0xD48): "Cortex-X2",
    (_ARM, 0xD4E): "Cortex-X3",
    (_ARM, 0xD4F): "Neoverse-V2",
    (_ARM, 0xD82): "Cortex-X4",
    (_ARM, 0xD84): "Neoverse-V3",
    (_ARM, 0xD85): "Cortex-X925",
}
_SLOWEST_FIRST = list(_NAMES.values())


def core_name(implementer: int, part: int) -> str:
    """Names a core by its ids. In lower case, a known core's name is also LLVM's."""
    return _NAMES.get((implementer, part), f"ARM core {implementer:#04x}:{part:#05x}")


def is_known_core(name: str) -> bool:
    return name in _SLOWEST_FIRST


def speed_rank(name: str) -> int:
    """Ranks a core by its speed. An unknown one is taken to be newer, and so faster."""
    return _SLOWEST_FIRST.index(name) if is_known_core(name) else len(_SLOWEST_FIRST)
