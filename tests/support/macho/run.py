"""Runs an arm64 Mach-O executable under unicorn, as a process of this machine.

    python -m tests.support.macho.run FILE ARGV0 [ARGUMENT]...

The program's memory lies at the same addresses here as in the emulator, so a pointer can be
handed to this machine's libc as it is. libsystem.py stands in for libSystem.
"""

import ctypes
import hashlib
import mmap
import os
import signal
import struct
import sys
from pathlib import Path

import lief
import unicorn
from unicorn import arm64_const as arm

from tests.support.macho.libsystem import LibSystem, host

PAGE_BYTES = 16384
HEAP_BYTES, STACK_BYTES = 1 << 30, 8 << 20
RED_ZONE_BYTES = 128
MAP_NORESERVE = 0x4000
SVC = struct.pack("<I", 0xD4000001)
SVC_EXCEPTION = 2
REGISTERS = [getattr(arm, f"UC_ARM64_REG_X{n}") for n in range(6)]


def is_signed(content, binary):
    """Whether the signature's hashes cover the file and match it, as Apple's kernel demands."""
    if not binary.has_code_signature:
        return False
    start = binary.code_signature.data_offset
    (first_blob,) = struct.unpack_from(">I", content, start + 16)
    directory = content[start + first_blob :]
    magic, hashes_at, limit, page_bits = struct.unpack_from(">I12xI12xI3xB", directory)
    pages = (content[:limit][at : at + (1 << page_bits)] for at in range(0, limit, 1 << page_bits))
    hashes = b"".join(hashlib.sha256(page).digest() for page in pages)
    return (magic, limit) == (0xFADE0C02, start) and directory[hashes_at:].startswith(hashes)


class Machine:
    def __init__(self, binary):
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        self._cpu.ctl_set_cpu_model(arm.UC_CPU_ARM64_MAX)
        self._cpu.hook_add(unicorn.UC_HOOK_INTR, self._trap)
        self._cpu.hook_add(unicorn.UC_HOOK_MEM_PROT, self._note_fault)
        self._fault_address = None
        self._top = self._map(0, HEAP_BYTES)
        self._end = self._top + HEAP_BYTES
        self._cpu.reg_write(arm.UC_ARM64_REG_SP, self.allocate(STACK_BYTES) + STACK_BYTES)
        for segment in binary.segments:
            if segment.name != "__PAGEZERO":
                size = -(-segment.virtual_size // PAGE_BYTES) * PAGE_BYTES
                self._map(segment.virtual_address, size, segment.init_protection)
                self.write(segment.virtual_address, bytes(segment.content))
        # Each import is one trapping instruction. The first is where calls from here return to.
        self._stubs = self._map(0, PAGE_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._imports = [None]
        self.system = LibSystem(self)
        for binding in binary.bindings:
            if binding.symbol.name == "_environ":
                self.write(
                    binding.address, struct.pack("<Q", ctypes.addressof(self.system.environ))
                )
                continue
            self.write(binding.address, struct.pack("<Q", self._stubs + 4 * len(self._imports)))
            self._imports.append(binding.symbol.name.removeprefix("_"))
        self.write(self._stubs, SVC * len(self._imports))

    def call(self, function, *arguments):
        """Runs a function of the program to its end. It may be used from within an import."""
        cpu, outer = self._cpu, self._cpu.context_save()
        for register, value in zip(REGISTERS, arguments, strict=False):
            cpu.reg_write(register, value)
        cpu.reg_write(arm.UC_ARM64_REG_LR, self._stubs)
        cpu.reg_write(arm.UC_ARM64_REG_SP, cpu.reg_read(arm.UC_ARM64_REG_SP) - RED_ZONE_BYTES)
        while True:
            try:
                cpu.emu_start(function, 0)
            except unicorn.UcError as error:
                if error.errno not in (unicorn.UC_ERR_READ_PROT, unicorn.UC_ERR_WRITE_PROT):
                    raise
                function = cpu.reg_read(arm.UC_ARM64_REG_PC)
                self.system.deliver_protection_fault(self._fault_address)
                continue
            name = self._imports[(cpu.reg_read(arm.UC_ARM64_REG_PC) - self._stubs) // 4 - 1]
            if name is None:
                result = ctypes.c_int(cpu.reg_read(REGISTERS[0])).value
                cpu.context_restore(outer)
                return result
            result = self.system.serve(name, [cpu.reg_read(each) for each in REGISTERS])
            cpu.reg_write(REGISTERS[0], result % 2**64)
            function = cpu.reg_read(arm.UC_ARM64_REG_LR)

    @property
    def variadic(self):
        """Where the variadic arguments are: Apple passes them all on the stack, 8 bytes each."""
        return self._cpu.reg_read(arm.UC_ARM64_REG_SP)

    def allocate(self, size, alignment=16):
        address = -(-self._top // alignment) * alignment
        self._top = address + size
        assert self._top <= self._end, "the emulated heap is used up"
        return address

    def place(self, content):
        return self.write(self.allocate(len(content)), content)

    def write(self, address, content):
        ctypes.memmove(address, content, len(content))
        return address

    def share(self, size):
        """Memory that stays one with a forked child's."""
        return self._map(0, -(-size // PAGE_BYTES) * PAGE_BYTES, sharing=mmap.MAP_SHARED)

    def protect(self, address, size, protection):
        assert address % PAGE_BYTES == 0, f"{address:#x} starts no page"
        self._cpu.mem_protect(address, size, protection)

    def _note_fault(self, cpu, access, address, *_):
        self._fault_address = address

    def _map(
        self,
        address,
        size,
        protection=unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE,
        sharing=mmap.MAP_PRIVATE,
    ):
        flags = sharing | mmap.MAP_ANONYMOUS | MAP_NORESERVE
        start = host("mmap", address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
        assert start != -1 and address in (0, start), f"cannot map {address:#x}"
        self._cpu.mem_map_ptr(start, size, protection, start)
        return start

    def _trap(self, cpu, number, _):
        assert number == SVC_EXCEPTION, f"CPU exception {number}"
        cpu.emu_stop()


def main(path, *words):
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    lief.logging.disable()
    binary = lief.parse(path)
    if not is_signed(Path(path).read_bytes(), binary):
        os.kill(os.getpid(), signal.SIGKILL)
    machine = Machine(binary)
    pointers = [machine.place(os.fsencode(word) + b"\0") for word in words]
    argv = machine.place(struct.pack(f"<{len(words) + 1}Q", *pointers, 0))
    machine.system.exit(machine.call(binary.entrypoint, len(words), argv))


if __name__ == "__main__":
    main(*sys.argv[1:])
