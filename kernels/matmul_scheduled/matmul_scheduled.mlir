!A = tensor<${M}x${K}x${T}>
!B = tensor<${K}x${N}x${T}>
!C = tensor<${M}x${N}x${ACC}>
!Out = memref<${M}x${N}x${ACC}>

func.func @matmul_scheduled(%a: !A, %b: !B, %c: !Out) {
  %out = bufferization.to_tensor %c restrict writable : !Out to !C
  %zero = arith.constant ${ZERO} : ${ACC}
  %zeros = linalg.fill ins(%zero : ${ACC}) outs(%out : !C) -> !C
  %product = linalg.matmul ins(%a, %b : !A, !B) outs(%zeros : !C) -> !C
  bufferization.materialize_in_destination %product in writable %c : (!C, !Out) -> ()
  return
}

// The schedule. It gives these loops, and pads with zeros where a size does not divide:
//
//   for each block of columns, and each block of k:
//     pack that block of b in panels, each one tile wide       it stays in L2
//     for each HEIGHT rows:
//       pack that piece of a                                   it stays in L1
//       for each panel:
//         for each k: add to the tile of c                     it stays in registers
!op = !transform.any_op

module attributes {transform.with_named_sequence} {
  // For floats: each step adds a column of a times a row of b.
  transform.named_sequence @outer_products(%root: !op {transform.consumed}) {
    %f, %tile = transform.include @tile_and_pack failures(propagate) (%root) : (!op) -> (!op, !op)
    %step, %k = transform.structured.tile_using_for %tile tile_sizes [1, 0, 0]
        : (!op) -> (!op, !op)
    transform.structured.vectorize %step : !op
    transform.apply_patterns to %k {
      transform.apply_patterns.vector.reduction_to_contract
      transform.apply_patterns.vector.transfer_permutation_patterns
    } : !op
    transform.apply_patterns to %k {
      transform.apply_patterns.canonicalization
      transform.apply_patterns.vector.lower_contraction lowering_strategy = "outerproduct"
    } : !op

    // The tile of c is read before the loop over k, and written after it.
    transform.apply_licm to %k : !op
    transform.loop.hoist_loop_invariant_subsets %k : !op
    transform.include @tidy failures(propagate) (%f) : (!op) -> ()
    transform.apply_patterns to %f { transform.apply_patterns.linalg.pad_vectorization } : !op

    %buffered = transform.include @bufferize failures(propagate) (%root) : (!op) -> !op
    transform.apply_patterns to %buffered {
      // Only a tile at an edge goes through a buffer.
      transform.apply_patterns.vector.split_transfer_full_partial
          split_transfer_strategy = "linalg-copy"
      transform.apply_patterns.vector.lower_outerproduct
      transform.apply_patterns.vector.lower_transpose
    } : !op
    transform.yield
  }

  // For bytes: each element of the tile is a dot product along k. MLIR has no pattern that gives
  // sdot, but LLVM's loop vectoriser makes it of such sums.
  transform.named_sequence @dot_products(%root: !op {transform.consumed}) {
    %f, %tile = transform.include @tile_and_pack failures(propagate) (%root) : (!op) -> (!op, !op)
    transform.include @bufferize failures(propagate) (%root) : (!op) -> !op
    transform.yield
  }

  // Gives the function, and the product of one tile, whose outermost loop is over k.
  transform.named_sequence @tile_and_pack(%root: !op {transform.readonly}) -> (!op, !op) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %whole = transform.structured.match ops{["linalg.matmul"]} in %f : (!op) -> !op
    // The blocks of k are made equal, so that the last needs little padding.
    %block, %blocks:2 = transform.structured.tile_using_for %whole
        tile_sizes [0, ${PANELS * WIDTH}, ${(K - 1) // ((K - 1) // DEPTH + 1) + 1}]
        : (!op) -> (!op, !op, !op)
    // hoist_pad transposes only what it takes out of a loop, so the rows get two, one of one step.
    %strip, %strips = transform.structured.tile_using_for %block tile_sizes [${HEIGHT}, 0, 0]
        : (!op) -> (!op, !op)
    transform.apply_licm to %strips : !op
    %tile, %tiles:2 = transform.structured.tile_using_for %strip tile_sizes [${HEIGHT}, ${WIDTH}, 0]
        : (!op) -> (!op, !op, !op)

    // `nofold` copies a and b even where they need no padding. Hoisted, that copy is the packing.
    %padded, %pads, %unused = transform.structured.pad %tile
        pad_to_multiple_of [${HEIGHT}, ${WIDTH}, ${STEP}] {
      padding_dimensions = [0, 1, 2], nofold_flags = [1, 1, 0], copy_back_op = "none",
      padding_values = [${ZERO} : ${T}, ${ZERO} : ${T}, ${ZERO} : ${ACC}]
    } : (!op) -> (!op, !op, !op)
    %a = transform.get_producer_of_operand %padded[0] : (!op) -> !op
    %b = transform.get_producer_of_operand %padded[1] : (!op) -> !op
    %rows = transform.structured.hoist_pad %a by 2 loops, transpose by [${TURN_A}, ${1 - TURN_A}]
        : (!op) -> !op
    %panel = transform.structured.hoist_pad %b by 3 loops, transpose by [${TURN_B}, ${1 - TURN_B}]
        : (!op) -> !op
    transform.structured.rewrite_in_destination_passing_style %rows : (!op) -> !op
    // As a fill and a copy, a panel is made straight in the packed block.
    %packing = transform.get_parent_op %panel : (!op) -> !op
    transform.apply_patterns to %packing { transform.apply_patterns.linalg.decompose_pad } : !op

    // Each is transposed back for the matmul. Fused with it, that is only an index map.
    %panels = transform.get_parent_op %padded : (!op) -> !op
    %back = transform.structured.match ops{["linalg.transpose"]} in %panels : (!op) -> !op
    transform.structured.generalize %back : (!op) -> !op
    %sums = transform.structured.generalize %padded : (!op) -> !op
    transform.structured.interchange %sums iterator_interchange = [2, 0, 1] : (!op) -> !op
    %fused = transform.apply_registered_pass "linalg-fuse-elementwise-ops" to %f : (!op) -> !op
    %product = transform.structured.match ops{["linalg.generic"]} in %fused : (!op) -> !op
    transform.yield %fused, %product : !op, !op
  }

  transform.named_sequence @bufferize(%root: !op {transform.consumed}) -> !op {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.apply_patterns to %f { transform.apply_patterns.linalg.decompose_pad } : !op
    transform.include @tidy failures(propagate) (%f) : (!op) -> ()
    transform.bufferization.eliminate_empty_tensors %f : !op
    %module = transform.bufferization.one_shot_bufferize layout{IdentityLayoutMap} %root
        {bufferize_function_boundaries = true, memcpy_op = "linalg.copy"} : (!op) -> !op
    %buffered = transform.structured.match ops{["func.func"]} in %module : (!op) -> !op
    // Twice, to drop the copies of a tile onto itself.
    transform.include @tidy failures(propagate) (%buffered) : (!op) -> ()
    transform.include @tidy failures(propagate) (%buffered) : (!op) -> ()
    transform.bufferization.buffer_loop_hoisting %buffered : !op
    transform.yield %buffered : !op
  }

  transform.named_sequence @tidy(%f: !op {transform.readonly}) {
    transform.apply_patterns to %f { transform.apply_patterns.canonicalization } : !op
    transform.apply_cse to %f : !op
    transform.yield
  }
}
