"""Runs an arm64 Mach-O executable under unicorn, with Python standing in for libSystem."""

import re
import struct
import time
from pathlib import Path

import lief
import unicorn
from unicorn import arm64_const as arm

STUBS, STACK, HEAP = 0x1000_0000, 0x2000_0000, 0x3000_0000
AREA_BYTES = 64 << 20
PAGE_BYTES = 16384
RET = struct.pack("<I", 0xD65F03C0)
MAP_ANON = 0x1000
ARGUMENTS = [getattr(arm, f"UC_ARM64_REG_X{n}") for n in range(6)]


def run_macho(path, *words):
    """The exit status and the output."""
    process = Process(lief.parse(path))
    return process.run([str(path), *words]), process.output.decode()


class Process:
    def __init__(self, binary):
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        self.cpu.ctl_set_cpu_model(arm.UC_CPU_ARM64_MAX)
        self.entry, self.top = binary.entrypoint, HEAP
        self.output, self.files, self.sizes, self.freed = b"", [], {}, {}
        for area in (STUBS, STACK, HEAP):
            self.cpu.mem_map(area, AREA_BYTES)
        for segment in binary.segments:
            if segment.name != "__PAGEZERO":
                size = -(-segment.virtual_size // PAGE_BYTES) * PAGE_BYTES
                self.cpu.mem_map(segment.virtual_address, size, segment.init_protection)
                self.cpu.mem_write(segment.virtual_address, bytes(segment.content))
        self.imports = ["returned"]
        for binding in binary.bindings:
            self.cpu.mem_write(binding.address, struct.pack("<Q", STUBS + 4 * len(self.imports)))
            self.imports.append(binding.symbol.name.lstrip("_"))
        self.cpu.mem_write(STUBS, RET * len(self.imports))
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self.call, None, STUBS, STUBS + AREA_BYTES)

    def run(self, words):
        pointers = [self.place(word.encode() + b"\0") for word in words]
        self.cpu.reg_write(ARGUMENTS[0], len(words))
        self.cpu.reg_write(
            ARGUMENTS[1], self.place(struct.pack(f"<{len(words) + 1}Q", *pointers, 0))
        )
        self.cpu.reg_write(arm.UC_ARM64_REG_SP, STACK + AREA_BYTES - PAGE_BYTES)
        self.cpu.reg_write(arm.UC_ARM64_REG_LR, STUBS)
        self.cpu.emu_start(self.entry, STUBS, timeout=60_000_000)
        assert self.cpu.reg_read(arm.UC_ARM64_REG_PC) == STUBS, "main did not return"
        return self.cpu.reg_read(arm.UC_ARM64_REG_W0)

    def call(self, cpu, address, size, _):
        function = getattr(self, f"c_{self.imports[(address - STUBS) // 4]}")
        result = function(*(cpu.reg_read(register) for register in ARGUMENTS))
        cpu.reg_write(ARGUMENTS[0], (result or 0) % 2**64)

    def place(self, content, alignment=16):
        address = -(-self.top // alignment) * alignment
        self.top = address + len(content)
        self.cpu.mem_write(address, content)
        return address

    def read(self, address, size):
        return bytes(self.cpu.mem_read(address, size))

    def text(self, address):
        return self.read(address, 4096).partition(b"\0")[0]

    def format(self, template):
        """Apple passes every variadic argument on the stack, in eight bytes."""
        stack = self.read(self.cpu.reg_read(arm.UC_ARM64_REG_SP), 256)
        slots = (stack[at : at + 8] for at in range(0, 256, 8))

        def convert(found):
            precision, is_long, kind = found.groups(b"")
            if precision == b".*":
                precision = b".%d" % struct.unpack("<i4x", next(slots))
            layout = {b"g": "<d", b"s": "<Q"}.get(kind, "<q" if is_long else "<i4x")
            (value,) = struct.unpack(layout, next(slots))
            return (b"%" + precision + kind) % (self.text(value) if kind == b"s" else value)

        return re.sub(rb"%(\.[\d*]+)?([lz]*)([dusg])", convert, self.text(template))

    def c_printf(self, template, *_):
        self.output += self.format(template)

    def c_snprintf(self, to, size, template, *_):
        self.cpu.mem_write(to, self.format(template)[: size - 1] + b"\0")

    def c_puts(self, text, *_):
        self.output += self.text(text) + b"\n"

    def c_putchar(self, character, *_):
        self.output += bytes([character & 0xFF])

    def c_exit(self, status, *_):
        raise AssertionError(f"exit({status}): {self.output.decode()}")

    def c_strcmp(self, a, b, *_):
        return (self.text(a) > self.text(b)) - (self.text(a) < self.text(b))

    def c_strlen(self, text, *_):
        return len(self.text(text))

    def c_strrchr(self, text, character, *_):
        at = self.text(text).rfind(character & 0xFF)
        return text + at if at >= 0 else 0

    def c_strtoull(self, text, *_):
        return int(self.text(text))

    def c_memcmp(self, a, b, size, *_):
        return (self.read(a, size) > self.read(b, size)) - (self.read(a, size) < self.read(b, size))

    def c_memcpy(self, to, source, size, *_):
        self.cpu.mem_write(to, self.read(source, size))
        return to

    def c_memset(self, to, byte, size, *_):
        self.cpu.mem_write(to, bytes([byte & 0xFF]) * size)
        return to

    def c_bzero(self, to, size, *_):
        self.c_memset(to, 0, size)

    def c_malloc(self, size, *_):
        address = self.freed[size].pop() if self.freed.get(size) else self.place(bytes(size))
        self.sizes[address] = size
        return address

    def c_free(self, address, *_):
        if address:
            self.freed.setdefault(self.sizes.pop(address), []).append(address)

    def c_open(self, path, *_):
        self.files.append(Path(self.text(path).decode()).read_bytes())
        return len(self.files) - 1

    def c_lseek(self, file, *_):
        return len(self.files[file])

    def c_mmap(self, hint, size, protection, flags, file, offset):
        return self.place(bytes(size) if flags & MAP_ANON else self.files[file], PAGE_BYTES)

    def c_clock_gettime_nsec_np(self, *_):
        return time.monotonic_ns()

    def c_close(self, *_):
        return 0

    def c_pthread_set_qos_class_self_np(self, *_):
        return 0
