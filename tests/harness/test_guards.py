"""A stray read, and a register that is not restored, are the kernel's fault on every system."""

import platform
import sys

import pytest

from orchestrator.harness.layout import lay_out
from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.schema.errors import InputError
from tests.support.checking import Checker
from tests.support.command import need_qemu
from tests.support.kernels import DOUBLE, VECTORS, write_kernel

A, C = VECTORS
SYSTEMS = {
    "native": (None, lambda program: [program]),
    "pi": ("raspberry-pi-5", lambda program: [*need_qemu(), program]),
    "mac": ("apple-m2", lambda p: [sys.executable, "-m", "tests.support.macho.run", p, p]),
}


def touch(element):
    return f"{DOUBLE} (void)*(volatile float *)&{element};"


def clobber(aarch64, x86_64):
    text = f'#ifdef __aarch64__\nasm volatile("{aarch64}");\n#else\nasm volatile("{x86_64}");\n'
    return f"{DOUBLE}\n{text}#endif\n"


# name: the body, N, more keys of `a`, and what the message starts with
EVERYWHERE = {
    "read_past": (touch("a[N]"), 1024, {}, "read past the end of a."),
    "read_past_an_odd_size": (touch("a[N]"), 1023, {}, "read past the end of a."),
    "written_past": (f"{DOUBLE} c[N] = 0;", 1024, {}, "wrote outside c."),
    "register": (clobber("fmov d8, xzr", "xor %r12d, %r12d"), 1024, {}, "changed "),
}
NATIVELY = {
    "read_before": (touch("c[-1]"), 1024, {}, "read before the start of c."),
    "read_before_an_offset": (touch("a[-1]"), 1024, {"offset": 20}, "read before the start of a."),
    "read_far_past": (touch("a[N + 30000]"), 1024, {}, "read past the end of a."),
    "used_from_past": (f"{DOUBLE} c[0] += a[N];", 1001, {}, "read past the end of a."),
    "within_padding": (touch("a[N + 3]"), 1001, {"padding": 16}, None),
    "within_much_padding": (touch("a[N + 4999]"), 1024, {"padding": 20000}, None),
    "past_padding": (touch("a[N + 4]"), 1001, {"padding": 16}, "read past the end of a."),
    "written_to_padding": (f"{DOUBLE} a[N + 99] = 0;", 1024, {"padding": 400}, "wrote outside a."),
    "traps_unless_aligned": (f"if ((long)a % 64) __builtin_trap(); {DOUBLE}", 1001, {}, None),
    "exits_unless_aligned": (f"void exit(int); if ((long)a % 4096) exit(3); {DOUBLE}", 9, {}, None),
    "aligned_and_past": (
        f"if ((long)a % 64) __builtin_trap(); {touch('a[N + 7]')}",
        1001,
        {},
        "read past the end of a.",
    ),
}


def kernel_of(folder, body, size, keys):
    path = write_kernel(folder, "k", body, params={"N": size}, args=[A | keys, C])
    return load_kernels([str(path)])[0]


@pytest.mark.parametrize(
    ("system", "name"),
    [
        *(("native", name) for name in (*EVERYWHERE, *NATIVELY)),
        *(pytest.param(s, n, marks=pytest.mark.slow) for s in ("pi", "mac") for n in EVERYWHERE),
    ],
)
def test_the_check_launch_names_the_fault(system, name, tmp_path):
    *definition, message = (EVERYWHERE | NATIVELY)[name]
    kernel, checker = kernel_of(tmp_path, *definition), Checker(tmp_path, *SYSTEMS[system])
    outcome = checker.check(checker.compile(kernel), lay_out(kernel))
    if name == "register":
        is_arm = system != "native" or platform.machine() != "x86_64"
        message += "d8, which" if is_arm else "r12, which"
    assert outcome.status == ("wrong_answer" if message else "ok")
    assert (outcome.message or "").startswith(message or "")


@pytest.mark.parametrize("has_reference", [True, False])
def test_a_kernel_may_keep_what_it_made_of_its_first_arguments(tmp_path, has_reference):
    path = write_kernel(
        tmp_path,
        "k",
        text="_Float16 k(_Float16 *a) { static _Float16 *first, packed[N]; _Float16 sum = 0; "
        "if (!first) __builtin_memcpy(packed, first = a, sizeof packed); "
        "for (long i = 0; i < N; i++) sum += packed[i] * first[N - 1 - i]; return sum; }",
        args=[A | {"dtype": "f16"}],
        returns="f16",
        reference=has_reference and "def reference(a): return {'return': 1.0 * a @ a[::-1]}",
    )
    (kernel,), checker = load_kernels([str(path)]), Checker(tmp_path)
    code, layout = checker.compile(kernel), lay_out(kernel)
    outcome = checker.check(code, layout, code)
    assert layout.trials and (outcome.status, outcome.warnings) == ("ok", ())


def test_arguments_on_the_stack_reach_the_kernel(tmp_path):
    names = [f"n{number}" for number in range(12)]
    path = write_kernel(
        tmp_path,
        "k",
        text=f"long k(long {', long '.join(names)}) {{ return n0 + 100 * n11; }}",
        args=[{"name": name, "dtype": "i64", "value": at + 1} for at, name in enumerate(names)],
        returns="i64",
        reference="def reference(**n): return {'return': 1201}",
    )
    (kernel,), checker = load_kernels([str(path)]), Checker(tmp_path)
    assert checker.check(checker.compile(kernel), lay_out(kernel)).status == "ok"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"padding": -1}, "0"),
        ({"padding": 2**21}, "over the limit of 1 MiB"),
        ({"padding": 16, "role": "result"}, "the kernel allocates a result"),
    ],
)
def test_bad_padding_is_refused(tmp_path, keys, cause):
    with pytest.raises(InputError, match=rf"kernel\.yaml:\d+: .*{cause}"):
        kernel_of(tmp_path, DOUBLE, 8, keys)
