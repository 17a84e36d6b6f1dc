import shutil
from pathlib import Path

import pytest

from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.schema.errors import InputError
from orchestrator.schema.kernel import Buffer, Init, Kernel, Scalar, Tolerance
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant
from orchestrator.system.files import bundled
from orchestrator.workspace.kernels.lookup import bundled_kernel_names
from orchestrator.workspace.variants import check_variant_names, variants_for

OUT = "{name: y, dtype: f32, shape: [N], role: out}"
IN_C = f"source: k.c\nparams: {{N: 8}}\nargs: [{OUT}]\n"
TYPED = """
    source: k.mlir
    c_source: k.c
    params: {N: 8}
    dtypes:
      f32: {ACC: f32, ADD: arith.addf, ZERO: 0.0, LANES: 4}
      u8: {ACC: i32, ADD: arith.addi, ZERO: 0, LANES: 16}
    args: [{name: x, dtype: T, shape: [N * LANES]}]
    returns: ACC
"""


@pytest.fixture
def load(write):
    def load_manifest(manifest, sweeps=(), dtypes=(), mlir="", normalise=None):
        write("k/k.c", "void k(void) {}")
        write("k/k.mlir", "func.func private @k()\n" + mlir)
        write("k/kernel.yaml", manifest)
        return load_kernels(["k"], dict(sweeps), dtypes, normalise)

    return load_manifest


def test_every_bundled_kernel_loads_and_is_found_again_by_its_origin(write):
    kernels = load_kernels(["all", "vec_add"])
    assert {kernel.name for kernel in kernels} == set(bundled_kernel_names())
    assert len({kernel.label for kernel in kernels}) == len(kernels)
    for kernel in kernels:
        assert load_kernels([kernel.origin], {}, [kernel.dtype]) == (kernel,)


def test_arguments_take_expressions_inits_offsets_and_aliases(load):
    [kernel] = load("""
        source: k.c
        params: {N: 2**3, ALPHA: 0.5}
        args:
          - {name: alpha, dtype: float, value: ALPHA * 2}
          - {name: x, dtype: F32, shape: [N // 2, "${N}"], init: {low: -1, high: N}, offset: 4}
          - {name: y, dtype: f32, shape: N, role: InOut, alias: x, offset: 4 * N, init: ones}
          - {name: z, dtype: i8, shape: [], init: -3}
        work: N / 3 * 3
        tolerance: 1e-3
    """)
    one, minus_three = Init(kind="constant", value=1), Init(kind="constant", value=-3)
    assert kernel.signature.args == (
        Scalar(name="alpha", dtype="f32", value=1.0),
        Buffer(name="x", dtype="f32", shape=(4, 8), init=Init(low=-1, high=8), offset=4),
        Buffer(name="y", dtype="f32", shape=(8,), role="inout", init=one, alias="x", offset=32),
        Buffer(name="z", dtype="i8", shape=(), init=minus_three),
    )
    assert (kernel.work, kernel.tolerance) == (8, Tolerance(rel=1e-3, abs=1e-3))
    assert (kernel.macros, kernel.c_source) == ({"N": "8", "ALPHA": "0.5"}, kernel.source)


def test_params_fill_sources_passes_flags_and_variants(load):
    [kernel] = load(
        f"""
        source: k.mlir
        params: {{N: 8, EPS: 1.0e-5}}
        args: [{OUT}]
        mlir_passes: --tile="sizes=${{N / 2}} x" --cse
        flags: {{llc: ["-n=${{N}}"]}}
        variants:
          wide:
            opt: -O2 -width=${{N * 2}}
        """,
        mlir='${N + 1} ${EPS} $${N}\nllvm.inline_asm "mov ${0:w}"',
    )
    assert kernel.source.text.endswith('9 1.0e-05 ${N}\nllvm.inline_asm "mov ${0:w}"')
    assert kernel.mlir_passes == ("--tile=sizes=4 x", "--cse")
    assert (kernel.flags.llc, kernel.variants[0].opt) == (("-n=8",), ("-O2", "-width=16"))


def test_dtypes_bind_names_for_mlir_and_c(load):
    [kernel] = load(TYPED, dtypes=["u8", "f64"], mlir="${ADD} ${T} ${ACC} ${ZERO}")
    assert kernel.source.text.endswith("arith.addi i8 i32 0")
    assert kernel.signature.args == (Buffer(name="x", dtype="u8", shape=(128,)),)
    assert kernel.signature.returns == "i32"
    assert kernel.macros == {
        "N": "8", "T": "__UINT8_TYPE__", "ACC": "__INT32_TYPE__", "ZERO": "0", "LANES": "16",
        "DTYPE_U8": "1",
    }  # fmt: skip


def test_a_name_gives_the_first_dtype_and_all_gives_every_one(load):
    assert [kernel.dtype for kernel in load(TYPED)] == ["f32"]
    Path("kernels").mkdir()
    Path("k").rename("kernels/k")
    assert [k.dtype for k in load_kernels(["k", "all"]) if k.name == "k"] == ["f32", "u8"]
    with pytest.raises(InputError, match=r"--dtype f16: .*Choose from: f32, u8"):
        load_kernels(["k"], {}, ["f16"])


def test_sweeps_give_the_cross_product_over_the_params_a_kernel_has(load):
    load(IN_C.replace("N: 8", "N: 8, SCALE: 0.5"))
    kernels = load_kernels(["k", "vec_add"], {"N": [1, 2], "SCALE": [3, 4.5]})
    assert [kernel.label for kernel in kernels] == [
        "k N=1 SCALE=3.0", "k N=1 SCALE=4.5", "k N=2 SCALE=3.0", "k N=2 SCALE=4.5",
        "vec_add N=1", "vec_add N=2",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [
        ({"n": [1]}, "Did you mean 'N'"),
        ({"N": [0]}, r"kernel\.yaml:3: shape: 'N' is 0 with N=0"),
        ({"N": [1.5]}, "Give a whole number"),
        ({"N": [2**31]}, "limit of 4 GiB"),
        ({"N": [10**400]}, "too large"),
        ({"N": range(1, 1002)}, "1,001 combinations"),
    ],
)
def test_a_wrong_sweep_is_refused(load, sweeps, message):
    with pytest.raises(InputError, match=message):
        load(IN_C, sweeps)


def test_a_users_kernel_hides_the_bundled_one_and_cannot_run_beside_it(write):
    write("kernels/vec_add/k.c", "")
    own = write("kernels/vec_add/kernel.yaml", IN_C)
    shipped = str(bundled("kernels/vec_add"))
    assert [k.origin for k in load_kernels(["vec_add", str(own)])] == [str(own.parent)]
    assert load_kernels([shipped])[0].origin == shipped
    with pytest.raises(InputError, match="both called 'vec_add'"):
        load_kernels(["vec_add", shipped])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("vec-add", "Did you mean 'vec_add'"),
        ("k/k.c", "only an .mlir file or an executable can do without"),
        ("k/other.mlir", "no kernel at k/other.mlir"),
        ("k", "has no kernel.yaml"),
        ("", "no kernel ''"),
        ("x" * 5000, "no kernel 'xxx"),
    ],
    ids=range(6),
)
def test_a_name_that_is_no_kernel_is_explained(write, name, message):
    write("k/k.c", "")
    with pytest.raises(InputError, match=message):
        load_kernels([name])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("name: a, dtype: f23, shape: [N]", "Did you mean 'f32'"),
        ("name: a, dtype: f32, shape: [NN]", "Did you mean 'N'"),
        ("name: a, dtype: f32, shape: [N / 0]", "divides by zero"),
        ("name: a, dtype: f32, shape: [9 ** 9 ** 9]", "too large"),
        ("name: a, dtype: f32, shape: [N.real]", "not arithmetic"),
        ("name: a, dtype: f32, shape: [exit(1)]", "not arithmetic"),
        ("name: a, dtype: f32, shape: [1, 1, 1, 1, 1, 1, 1, 1, 1]", "over 8 dimensions"),
        ("name: a, type: f32, shape: [N]", "Did you mean 'dtype'"),
        ("name: a, dtype: f32, size: N", "Did you mean 'shape'"),
        ("name: a, dtype: f32", "give a a 'shape'"),
        ("name: y, dtype: f32, shape: [N]", "'y' is taken"),
        ("name: a, dtype: f32, shape: [N], offset: 2", "multiple of 4"),
        ("name: a, dtype: f32, shape: [N], alias: a", "must be an earlier buffer"),
        ("name: a, dtype: f32, shape: [N], role: result, alias: y", "allocates a result"),
        ("name: a, dtype: f32, shape: [N], role: out, init: ones", "only written"),
        ("name: a, dtype: f32, shape: [N], init: zero", "Did you mean 'zeros'"),
        ("name: a, dtype: f32, shape: [N], init: {low: 1, high: 0}", "Make low the smaller"),
        ("name: a, dtype: i8, value: 128", "from -128 to 127"),
        ("name: a, dtype: f16, value: 1e5", "±65504"),
        ("name: a, dtype: f32, value: 1, shape: [N]", "a scalar input"),
    ],
)
def test_a_wrong_argument_is_refused_with_its_line(load, argument, message):
    with pytest.raises(InputError, match=rf"kernel\.yaml:5: .*{message}"):
        load(f"source: k.c\nparams: {{N: 8}}\nargs:\n- {OUT}\n- {{{argument}}}")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (IN_C + "function: 'k(); x'", ":4: .*not a C identifier"),
        (IN_C + "reference: gone.py", ":4: .*no such file"),
        (IN_C + "tolerance: {rel: -1}", ":4: .*0 or more"),
        (IN_C + "mlir_passes: [--cse]", ":4: .*not MLIR"),
        (IN_C + "variants: {v: {mlir_passes: [--cse]}}", ":4: .*needs MLIR source"),
        (IN_C + "dtypes: [f32, float]", ":4: .*f32 is given twice"),
        (IN_C + "dtypes: {f32: {N: 1}}", ":4: .*a param or the dtype"),
        (IN_C.replace("out", "result") + "returns: f32", ":3: .*return one value"),
        (IN_C.replace("out", "in"), ":3: .*no argument is an output"),
        (IN_C.replace("k.c", "k.rs"), ":1: .*no known language"),
        (IN_C.replace("k.c", "k.mlir") + "function: kk", ":4: .*Did you mean 'k'"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_line(load, normalise, manifest, message):
    with pytest.raises(InputError, match=r"kernel\.yaml" + message):
        load(manifest, normalise=normalise)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("%y: memref<8xf32>, %z: f32", "1 to pass here, but .* takes 2"),
        ("%y: memref<16xf32>", r"y is f32 of shape \[8\], but .* has 'memref<16xf32>'"),
        ("%y: memref<8xi32>", "has 'memref<8xi32>'"),
        ("%y: f32", "has 'f32'"),
        ("%y: !long", r"k\.mlir:3 has 'memref<16xf32>'"),
    ],
)
def test_args_must_agree_with_the_mlir_function(load, normalise, arguments, message):
    manifest = IN_C.replace("k.c", "k.mlir") + "function: f"
    assert load(manifest, mlir="func.func @f(%y: memref<?xf32>) { return }", normalise=normalise)
    with pytest.raises(InputError, match=rf"kernel\.yaml:3: .*{message}"):
        mlir = f"!long = memref<16xf32>\nfunc.func @f({arguments}) {{ return }}"
        load(manifest, mlir=mlir, normalise=normalise)


@pytest.mark.sweep
def test_the_bundled_kernels_agree_with_their_functions(write, normalise):
    """Only copies are checked as they load."""
    shutil.copytree(bundled("kernels"), "kernels")
    assert all(Path(k.origin).is_absolute() for k in load_kernels(["all"], normalise=normalise))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_unicode_source_is_stored_as_plain_text(write, encoding):
    write("k/kernel.yaml", IN_C)
    path = write("k/k.c", "// café \ufffd\r\n".encode(encoding))
    stored = f'{{"language":"c","path":"{path}","text":"// café \ufffd\\n"}}'
    assert load_kernels(["k"])[0].source.model_dump_json() == stored


def test_a_source_in_another_encoding_keeps_its_bytes_when_stored(write):
    write("k/kernel.yaml", IN_C)
    write("k/k.c", b"// caf\xe9\n")
    [kernel] = load_kernels(["k"])
    assert kernel.source.content == b"// caf\xe9\n"
    assert Kernel.model_validate_json(kernel.model_dump_json()) == kernel


def test_a_wrong_placeholder_is_refused_with_the_sources_line(load):
    with pytest.raises(InputError, match=r"k\.mlir:3: there is no param 'M'"):
        load(TYPED, mlir="\n${M}")


def test_a_kernel_gets_the_variants_that_its_sources_allow(load):
    named = [Variant(name="tiled", mlir_passes=("--cse",)), Variant(name="os", clang=("-Os",))]
    standard = [variant.name for variant in STANDARD_VARIANTS]
    [in_c] = load(IN_C + "variants: {own: {}}")
    [in_mlir] = load(IN_C.replace("k.c", "k.mlir"))
    assert [v.name for v in variants_for(in_c, named, ())] == [*standard, "own", "os"]
    assert [v.name for v in variants_for(in_mlir, named, ())] == [*standard[:5], "tiled"]
    assert [v.name for v in variants_for(in_mlir, named, ["os", "tiled"])] == ["tiled"]
    check_variant_names([in_c, in_mlir], named, ["own", "os", "tiled"])
    with pytest.raises(InputError, match="'clang_O3' needs C source"):
        check_variant_names([in_mlir], named, ["clang_O3"])
    with pytest.raises(InputError, match="Did you mean 'opt3_llc3'"):
        check_variant_names([in_c], named, ["opt3-llc3"])
    with pytest.raises(InputError, match="each define a different variant 'own'"):
        variants_for(in_c, [Variant(name="own", opt=("-O1",))], ())
