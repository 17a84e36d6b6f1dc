"""A variant: one way to compile a kernel."""

from orchestrator.schema.base import Model, unless_given
from orchestrator.schema.build import ByPlatform


class Variant(Model):
    name: str
    mlir_passes: tuple[str, ...] = ()
    """Run after the kernel's own passes and before the standard lowering."""
    opt: tuple[str, ...] = ()
    llc: tuple[str, ...] = ()
    clang: tuple[str, ...] | None = None
    """If set, clang alone compiles the kernel's C source with these flags."""
    cpu: str | None = None
    cc: ByPlatform = unless_given(())
    """If set, this compiler alone compiles the kernel's C source."""
    cflags: tuple[str, ...] = unless_given(())
    """For the front end, be it clang's or `cc`'s."""
    requires: tuple[str, ...] = unless_given(())

    @property
    def skips_opt(self) -> bool:
        """Whether one compiler takes the source all the way."""
        return self.clang is not None or bool(self.cc)


BASELINE = "opt0_llc0"
USUAL_VARIANT = "opt3_llc3"
"""For a command that follows one variant, where the user names none."""
PREBUILT = Variant(name="prebuilt")

STANDARD_VARIANTS = (
    Variant(name=BASELINE, opt=("-O0",), llc=("-O0",)),
    Variant(name="opt0_llc3", opt=("-O0",), llc=("-O3",)),
    Variant(name="opt3_llc0", opt=("-O3",), llc=("-O0",)),
    Variant(name="opt3_llc3", opt=("-O3",), llc=("-O3",)),
    Variant(
        name="opt3_novec",
        opt=("-O3", "-vectorize-loops=false", "-vectorize-slp=false"),
        llc=("-O3",),
    ),
    Variant(name="clang_O0", clang=("-O0",)),
    Variant(name="clang_O3", clang=("-O3",)),
)
