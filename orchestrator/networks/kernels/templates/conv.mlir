// A convolution or a matrix product. Channels come last, and the image is already padded.
// The weights are packed in panels, each of which holds the output channels of one tile.
!Image = $Image
!Weights = $Weights
!Output = $Output
!WeightVectors = $WeightVectors
!OutputVectors = $OutputVectors
!Patch = $Patch
!Panel = $Panel
!Place = $Place
!Tile = memref<${TILE_H}x${TILE_W}x${VECTORS}x!Sum>

// The tile's own loops are innermost and short, so LLVM unrolls them and keeps it in registers.
#patch = affine_map<(kh, kw, c, h, w, v) ->
    (0, h * $STRIDE_H + kh * $DILATION_H, w * $STRIDE_W + kw * $DILATION_W, 0, c)>
#panel = affine_map<(kh, kw, c, h, w, v) -> (0, kh, kw, c, v)>
#sums = affine_map<(kh, kw, c, h, w, v) -> (h, w, v)>
#tile = affine_map<(h, w, v) -> (h, w, v)>
#place = affine_map<(h, w, v) -> (0, h, w, 0, v)>

func.func @layer(%image: !Image, %weights: !Weights, %output: !Output) {
  %panels = vector.type_cast %weights : !Weights to !WeightVectors
  %results = vector.type_cast %output : !Output to !OutputVectors
  %tile = memref.alloca() : !Tile
  %zero = arith.constant dense<$ZERO> : !Sum
  // A block of panels stays in the cache while the whole image passes.
  affine.for %block = 0 to $PANELS step $BLOCK {
  affine.for %n = 0 to $BATCH {
  affine.for %row = 0 to $HEIGHT step $TILE_H {
  affine.for %column = 0 to $WIDTH step $TILE_W {
  affine.for %p = affine_map<(b) -> (b)>(%block)
      to min affine_map<(b) -> (b + $BLOCK, $PANELS)>(%block) {
    // A last tile that would jut out overlaps its neighbour instead.
    %h = affine.min affine_map<(h) -> (h, $HEIGHT - $TILE_H)>(%row)
    %w = affine.min affine_map<(w) -> (w, $WIDTH - $TILE_W)>(%column)
    %top = affine.apply affine_map<(h) -> (h * $STRIDE_H)>(%h)
    %left = affine.apply affine_map<(w) -> (w * $STRIDE_W)>(%w)
    %group = affine.apply affine_map<(p) -> (p floordiv $GROUP_PANELS)>(%p)
    %patch = memref.subview %image[%n, %top, %left, %group, 0] $PATCH : !Image to !Patch
    %panel = memref.subview %panels[%p, 0, 0, 0, 0] $PANEL : !WeightVectors to !Panel
    %place = memref.subview %results[%n, %h, %w, %p, 0] $PLACE : !OutputVectors to !Place

    linalg.generic {indexing_maps = [#tile], iterator_types = ["parallel", "parallel", "parallel"]}
        outs(%tile : !Tile) {
    ^bb0(%unused: !Sum):
      linalg.yield %zero : !Sum
    }
    linalg.generic {
        indexing_maps = [#patch, #panel, #sums],
        iterator_types = ["reduction", "reduction", "reduction", "parallel", "parallel", "parallel"]}
        ins(%patch, %panel : !Patch, !Panel) outs(%tile : !Tile) {
    ^bb0(%pixel: $T, %y: !In, %sum: !Sum):
      %x = vector.broadcast %pixel : $T to !In
      %wide_x = $WIDEN %x : !In to !Sum
      %wide_y = $WIDEN %y : !In to !Sum
      %product = $MUL %wide_x, %wide_y : !Sum
      %next = $ADD %sum, %product : !Sum
      linalg.yield %next : !Sum
    }
    linalg.generic {
        indexing_maps = [#tile, #place], iterator_types = ["parallel", "parallel", "parallel"]}
        ins(%tile : !Tile) outs(%place : !Place) {
    ^bb0(%sum: !Sum, %unused: !Out):
      %divisor = arith.constant $DIVISOR : f32
      %result = func.call @finish(%sum, %divisor) : (!Sum, f32) -> !Out
      linalg.yield %result : !Out
    }
  }}}}}
  return
}
