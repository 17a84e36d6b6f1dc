"""libSystem for run.py: Darwin's constants and structs, turned into calls of Linux's libc.

Each request for a QoS class is appended to the file that $MACHO_QOS_LOG names, and each start of
a harness and long busy wait to $MACHO_TRACE. The counters are synthetic: see `proc_pid_rusage`.
"""

import ctypes
import errno
import fcntl
import itertools
import os
import re
import signal
import struct
import sys
import time
from functools import cmp_to_key
from pathlib import Path

# Their arguments and results mean the same on both systems.
ALIKE = """
    _exit access alarm bzero close dup2 execvp fchmod flock ftruncate futimens getpid getrusage
    lseek memchr memcmp memcpy memmove memset pipe poll pread read setpgid setrlimit setsid
    strchr strcmp strcspn strlen strncmp strrchr strsep strstr strtol strtoll strtoull time
    getsid umask unlink usleep waitpid write
"""
OPEN_FLAGS = {
    0x1: os.O_WRONLY, 0x2: os.O_RDWR, 0x4: os.O_NONBLOCK, 0x8: os.O_APPEND, 0x100: os.O_NOFOLLOW,
    0x200: os.O_CREAT, 0x400: os.O_TRUNC, 0x800: os.O_EXCL, 0x1000000: os.O_CLOEXEC,
}  # fmt: skip
# Only the numbers that differ.
ERRORS = {errno.EAGAIN: 35, errno.ELOOP: 62}
SIGNALS = {10: signal.SIGBUS, 20: signal.SIGCHLD}
WAIT_FLAGS = {0x1: os.WNOHANG, 0x4: os.WEXITED, 0x20: os.WNOWAIT}
MAP_SHARED, MAP_ANON, CLOCK_UPTIME_RAW, SA_SIGINFO, SIGBUS = 0x1, 0x1000, 8, 0x40, 10
RUSAGE_CYCLES_AT, RUSAGE_PCYCLES_AT = 16 + 8 * 30, 16 + 8 * 39
STRETCH_CYCLES, ASKING_CYCLES = 100_000, 7000

_libc = ctypes.CDLL(None, use_errno=True)


def host(name, *arguments):
    function = getattr(_libc, name)
    function.restype = ctypes.c_long
    return function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))


def _flags(darwin, table):
    assert darwin & 0xFFFFFFFF & ~sum(table) == 0, f"unknown flags in {darwin:#x}"
    return sum(linux for bit, linux in table.items() if darwin & bit)


def _slots(address):
    return (ctypes.c_long.from_address(at).value for at in itertools.count(address, 8))


def _formatted(template, arguments_at):
    slots, values = _slots(arguments_at), []
    for options, kind in re.findall(rb"%([-+ #\d.*hlz]*)(.)", ctypes.string_at(template)):
        values += itertools.islice(slots, options.count(b"*") + (kind != b"%"))
        if kind in b"efg":
            values[-1] = ctypes.c_double.from_buffer_copy(struct.pack("<q", values[-1]))
    text = ctypes.create_string_buffer(1 << 16)
    host("snprintf", text, len(text), template, *values)
    return text.value


def _trace(word):
    with Path(os.environ.get("MACHO_TRACE", os.devnull)).open("a") as log:
        print(word, file=log)


class LibSystem:
    def __init__(self, machine):
        self._machine = machine
        self._errno = ctypes.c_int.from_address(machine.allocate(4))
        self.environ = ctypes.c_long.from_address(machine.allocate(8))
        self._sizes, self._freed = {}, {}
        self._exit_handlers, self._due_handlers = [], []
        if "--token" in sys.argv:
            _trace("check" if "--check" in sys.argv else "round")
        self._actions = {}
        self._cycles, self._looks, self._clock_reads_ns = 0, 0, []

    def serve(self, name, arguments):
        ctypes.set_errno(0)
        if name in ALIKE.split():
            result = host(name, *arguments)
        else:
            method = getattr(self, name.lstrip("_"))
            result = method(*arguments[: method.__code__.co_argcount - 1]) or 0
        self._note_spinning(name, result)
        if failure := ctypes.get_errno():
            self._errno.value = ERRORS.get(failure, failure)
        while self._due_handlers:
            self._machine.call(*self._due_handlers.pop())
        return result

    def _note_spinning(self, name, result):
        reads_ns = self._clock_reads_ns
        if name == "clock_gettime_nsec_np":
            reads_ns.append(result)
            self._looks += 1
        elif reads_ns:
            if reads_ns[-1] - reads_ns[0] >= 200e6:
                _trace("spin")
            reads_ns.clear()

    def proc_pid_rusage(self, process, flavour, to):
        """Asking costs cycles, and so does a stretch between two looks at the clock. Each is
        three instructions. $MACHO_RUSAGE is the newest flavour, or 0 for a virtual machine.
        Launches whose token ends in one of $MACHO_SLOW_ROUNDS run on efficiency cores.
        """
        newest = int(os.environ.get("MACHO_RUSAGE", 6))
        assert ctypes.c_int(process).value == os.getpid()
        if 0 < newest < flavour:
            ctypes.set_errno(errno.EINVAL)
            return -1
        if newest:
            self._cycles += ASKING_CYCLES + STRETCH_CYCLES * (self._looks == 2)
        self._looks = 0
        counts = struct.pack("<QQ", 3 * self._cycles, self._cycles)
        self._machine.write(to + RUSAGE_CYCLES_AT - 8, counts)
        slow = tuple(f".{each}" for each in os.environ.get("MACHO_SLOW_ROUNDS", "").split())
        if flavour == 6:
            fast = 0 if sys.argv[-1].endswith(slow) else self._cycles
            self._machine.write(to + RUSAGE_PCYCLES_AT, struct.pack("<Q", fast))
        return 0

    def error(self):
        return ctypes.addressof(self._errno)

    def strerror(self, number):
        linux = {darwin: linux for linux, darwin in ERRORS.items()}.get(number, number)
        return self._machine.place(os.strerror(linux).encode() + b"\0")

    def getenv(self, name):
        value = host("getenv", name)
        return value and self._machine.place(ctypes.string_at(value) + b"\0")

    def setenv(self, name, value, overwrites):
        """The program may have set `environ` to an empty list. The stand-ins' own are kept."""
        if self.environ.value:
            assert not next(_slots(self.environ.value)), "only an empty `environ` is served"
            self.environ.value = 0
            for other in [*os.environ]:
                if not other.startswith(("MACHO_", "ORCH_SYSROOT")):
                    os.unsetenv(other)
        return host("setenv", name, value, overwrites)

    def proc_listallpids(self, to, size):
        found = [int(each.name) for each in Path("/proc").glob("[0-9]*")][: size // 4]
        self._machine.write(to, struct.pack(f"<{len(found)}i", *found))
        return len(found)

    def malloc(self, size):
        spare = self._freed.get(size)
        address = spare.pop() if spare else self._machine.allocate(size or 1)
        self._sizes[address] = size
        return address

    def calloc(self, count, size):
        return self._machine.write(self.malloc(count * size), bytes(count * size))

    def realloc(self, old, size):
        kept = ctypes.string_at(old, min(size, self._sizes[old])) if old else b""
        self.free(old)
        return self._machine.write(self.malloc(size), kept)

    def free(self, address):
        if address:
            self._freed.setdefault(self._sizes.pop(address), []).append(address)

    def mmap(self, hint, size, protection, flags, file, offset):
        if flags & MAP_SHARED:
            return self._machine.share(size)
        address = self._machine.allocate(size, alignment=16384)
        if not flags & MAP_ANON:
            host("pread", file, address, size, offset)
        return address

    def mprotect(self, address, size, protection):
        self._machine.protect(address, size, protection)

    def sigaction(self, number, action):
        handler, flags = struct.unpack("<Q4xi", ctypes.string_at(action, 16))
        assert flags == SA_SIGINFO, f"unknown flags in {flags:#x}"
        self._actions[number] = handler

    def deliver_protection_fault(self, address):
        """Darwin makes it a SIGBUS, where Linux makes it a SIGSEGV."""
        info = self._machine.place(struct.pack("<i20xQ72x", SIGBUS, address))
        self._machine.call(self._actions[SIGBUS], SIGBUS, info, 0)

    def qsort(self, start, count, size, compare):
        order = cmp_to_key(lambda a, b: self._machine.call(compare, a, b))
        places = sorted(range(start, start + count * size, size), key=order)
        self._machine.write(start, b"".join(ctypes.string_at(at, size) for at in places))

    def vsnprintf(self, to, size, template, arguments_at):
        text = _formatted(template, arguments_at)
        self._machine.write(to, text[: size - 1] + b"\0")
        return len(text)

    def snprintf(self, to, size, template):
        return self.vsnprintf(to, size, template, self._machine.variadic)

    def dprintf(self, file, template):
        return os.write(file, _formatted(template, self._machine.variadic))

    def printf(self, template):
        return self.dprintf(1, template)

    def puts(self, text):
        return os.write(1, ctypes.string_at(text) + b"\n")

    def putchar(self, character):
        return os.write(1, bytes([character & 0xFF]))

    def open(self, path, flags):
        return host("open", path, _flags(flags, OPEN_FLAGS), next(_slots(self._machine.variadic)))

    def fcntl(self, file, command):
        value = next(_slots(self._machine.variadic))
        if command == fcntl.F_GETFL:
            linux = host("fcntl", file, command)
            return sum(bit for bit, flag in OPEN_FLAGS.items() if linux & flag)
        assert command in (fcntl.F_SETFD, fcntl.F_SETFL), f"unknown fcntl {command}"
        value = _flags(value, OPEN_FLAGS) if command == fcntl.F_SETFL else value
        return host("fcntl", file, command, value)

    def fstat(self, file, to):
        try:
            found = os.stat(file)  # noqa: PTH116
        except OSError as error:
            ctypes.set_errno(error.errno)
            return -1
        fields = (found.st_mode, found.st_nlink, found.st_ino, int(found.st_mtime), found.st_size)
        self._machine.write(to, struct.pack("<4xHHQ32xq40xq40x", *fields))
        return 0

    def stat(self, path, to):
        return self.fstat(ctypes.string_at(path), to)

    def fork(self):
        return os.fork()

    def execl(self, path, first):
        rest = list(itertools.takewhile(bool, _slots(self._machine.variadic)))
        return host("execl", path, first, *rest, 0)

    def waitid(self, kind, process, to, options):
        if ended := os.waitid(kind, process, _flags(options, WAIT_FLAGS)):
            darwin = {linux: darwin for darwin, linux in SIGNALS.items()}
            is_signal = ended.si_code != os.CLD_EXITED
            status = darwin.get(ended.si_status, ended.si_status) if is_signal else ended.si_status
            self._machine.write(to, struct.pack("<8xii4xi", ended.si_code, ended.si_pid, status))

    def kill(self, process, number):
        return host("kill", process, SIGNALS.get(number, number))

    def signal(self, number, handler):
        """The handler runs when the next import returns."""
        assert handler > 1, "SIG_DFL and SIG_IGN are not served"
        linux = SIGNALS.get(number, number)
        signal.signal(linux, lambda *_: self._due_handlers.append((handler, number)))

    def atexit(self, handler):
        self._exit_handlers.append(handler)

    def exit(self, status):
        while self._exit_handlers:
            self._machine.call(self._exit_handlers.pop())
        os._exit(status & 0xFF)

    def clock_gettime_nsec_np(self, clock):
        assert clock == CLOCK_UPTIME_RAW, "the other clocks move in steps of a microsecond"
        return time.monotonic_ns()

    def pthread_set_qos_class_self_np(self, qos_class):
        with Path(os.environ.get("MACHO_QOS_LOG", os.devnull)).open("a") as log:
            print(f"{qos_class:#x}", file=log)
