module attributes {transform.with_named_sequence} {
  transform.named_sequence @orch_winograd(%root: !transform.any_op {transform.readonly}) {
    %ops = transform.structured.match ops{[
        "linalg.winograd_filter_transform",
        "linalg.winograd_input_transform",
        "linalg.winograd_output_transform"]} in %root : (!transform.any_op) -> !transform.any_op
    %loops = transform.structured.decompose_winograd_op %ops
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
