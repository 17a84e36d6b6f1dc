"""Comparing tile sizes and toolchains, and measuring a bare MLIR file."""

import pytest

from orchestrator.results.store.runs import list_runs, read_run

BRIEFLY = ("--variant=opt3_llc3", "--budget=0.01")

MATMUL = """
func.func @product(%a: tensor<8x16xf32>, %b: tensor<16x4xf32>, %c: tensor<8x4xf32>)
    -> tensor<8x4xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<8x16xf32>, tensor<16x4xf32>)
      outs(%c : tensor<8x4xf32>) -> tensor<8x4xf32>
  return %d : tensor<8x4xf32>
}
"""


def _stored(folder):
    (path,) = list_runs(folder / "results")
    return read_run(path).results


@pytest.mark.slow
def test_a_sweep_of_tile_sizes_builds_different_code_and_names_the_fastest(orch, tmp_path):
    sizes = ("--param=M=4", "--param=K=4", "--param=TILE_N=4,24,64")
    done = orch("run", "-k", "matmul_tiled", *sizes, *BRIEFLY, "--format=json")
    times = {row["params"]["TILE_N"]: row["median_ns"] for row in done.rows}
    fastest = min(times, key=times.get)
    (best,) = done.json["best"]
    assert (sorted(times), best["by"], best["params"]["TILE_N"]) == ([4, 24, 64], "time", fastest)
    assert len({result.build.object_sha256 for result in _stored(tmp_path)}) == 3
    assert f"TILE_N={fastest} " in orch("report").stdout.partition("Fastest of matmul_tiled")[2]


def test_a_tile_size_of_zero_is_refused_in_words(orch):
    done = orch(
        "run", "-k", "matmul_tiled", "--param=TILE_K=0", *BRIEFLY, "--format=json", status=1
    )
    assert "TileSizesMustBePositive" in done.rows[0]["message"]


def test_two_llvms_share_their_rounds_and_stand_side_by_side(orch, tmp_path):
    done = orch("run", "-k", "vec_add_into", "--llvm=17.0.6", "--llvm=21", *BRIEFLY)
    assert any("17.0.6" in line and "21.1" in line for line in done.stdout.splitlines())
    old, new = _stored(tmp_path)
    assert old.series is not None
    assert old.series == new.series
    assert [launch.round for launch in old.launches] == [launch.round for launch in new.launches]
    row = orch("report", "--format=json").rows[1]
    assert row["llvm_baseline"] == "17.0.6"
    assert row["llvm_speedup"] > 0


def test_an_mlir_file_is_measured_with_no_manifest(orch, tmp_path):
    (tmp_path / "product.mlir").write_text(MATMUL)
    (row,) = orch("run", "-k", "product.mlir", *BRIEFLY, "--format=json").rows
    assert (row["kernel"], row["status"], row["work"]) == ("product", "ok", 8 * 16 * 4)
    assert row["roofline"]["predicted_ns"] > 0
    assert _stored(tmp_path)[0].checked_against == "opt0_llc0"
