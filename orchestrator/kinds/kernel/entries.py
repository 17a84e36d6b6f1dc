"""Text to add to a source, so that the harness can call a function that has no C symbol."""

import re

from orchestrator.schema.base import C_TYPES
from orchestrator.schema.kernel import Buffer, Scalar, Signature, Source

MARK = "orch-entry"
"""The file that a compiler names in an error about this text."""

_LOOSE = """
#ifndef ORCH_INLINE
#define ORCH_INLINE __attribute__((always_inline)) inline
struct orch_any {
  void *orch_address;
  template <class orch_T> ORCH_INLINE operator orch_T *() const { return (orch_T *)orch_address; }
};
template <class orch_T> static ORCH_INLINE orch_T orch_loose(orch_T orch_x) { return orch_x; }
template <class orch_T> static ORCH_INLINE orch_any orch_loose(orch_T *orch_x) { return {orch_x}; }
#endif
"""


def plain_name(function: str) -> str:
    """Returns the name without namespace and template arguments: `gemm` of `blas::gemm<float>`."""
    return re.sub(r"\s*<.*>", "", function).rpartition("::")[2]


def is_defined_in(function: str, source: Source) -> bool:
    """Whether the source's own text, without its headers, seems to define the function."""
    return bool(re.search(rf"\b{plain_name(function)}\s*\([^;{{}}]*\)[^;{{}}()]*\{{", source.text))


def exported(function: str) -> str:
    """Returns C that exports a `static` or `inline` function.

    It takes the function's address, so that the usual calling convention is kept.
    """
    return f"""
#line 1 "{MARK}"
extern __typeof__({function}) {function};
static void *const orch_keeps_{function} __attribute__((used)) = (void *){function};
#define ORCH_TEXT(prefix) #prefix
#define ORCH_PREFIX(prefix) ORCH_TEXT(prefix)
__asm__(".globl " ORCH_PREFIX(__USER_LABEL_PREFIX__) "{function}");
"""


def wrapped(function: str, symbol: str, signature: Signature, is_setup: bool) -> str:
    """Returns a C wrapper, called `symbol`, for a C++ function.

    Buffers go as pointers to their dtypes, which picks an overload or a template's types, or
    failing that as pointers to whatever the function takes.
    """
    scalar = C_TYPES[signature.returns] if signature.returns else "void"
    returned = "void *" if signature.results else scalar
    returned = "void" if is_setup else returned
    passed = list(enumerate(signature.passed))
    parameters = ", ".join(f"{_c_type(arg)} orch_{number}" for number, arg in passed)
    values = "".join(", nullptr" if _is_null(arg) else f", orch_{number}" for number, arg in passed)
    head = f"template <class... orch_T> static ORCH_INLINE auto {symbol}_call"
    typed, loose = (f"({returned}){function}({x}...)" for x in ("orch_x", "orch_loose(orch_x)"))
    return f"""
#line 1 "{MARK}"{_LOOSE}
{head}(int, orch_T... orch_x) -> decltype({typed}) {{ return {typed}; }}
{head}(long, orch_T... orch_x) -> {returned} {{
  return {loose};
}}
extern "C" {returned} {symbol}({parameters}) {{ return {symbol}_call(0{values}); }}
"""


def _is_null(arg: Buffer | Scalar) -> bool:
    return isinstance(arg, Scalar) and arg.is_null


def _c_type(arg: Buffer | Scalar) -> str:
    return f"{C_TYPES[arg.dtype]} *" if isinstance(arg, Buffer) else C_TYPES[arg.dtype]
