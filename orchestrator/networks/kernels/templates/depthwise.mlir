// One filter for each channel. Channels come last, and the image is already padded.
!Image = $Image
!Weights = $Weights
!Output = $Output
!ImageVectors = $ImageVectors
!WeightVectors = $WeightVectors
!OutputVectors = $OutputVectors
!Patch = $Patch
!Filter = $Filter
!Place = $Place
!Tile = memref<${TILE_W}x!Sum>

// Unrolled, the tile's pixels share the loads of their filter and of their overlapping windows.
#patch = affine_map<(kh, kw, w) -> (0, kh * $DILATION_H, w * $STRIDE_W + kw * $DILATION_W, 0)>
#filter = affine_map<(kh, kw, w) -> (0, kh, kw)>
#sums = affine_map<(kh, kw, w) -> (w)>
#tile = affine_map<(w) -> (w)>
#place = affine_map<(w) -> (0, 0, w, 0)>

func.func @layer(%image: !Image, %weights: !Weights, %output: !Output) {
  %pixels = vector.type_cast %image : !Image to !ImageVectors
  %filters = vector.type_cast %weights : !Weights to !WeightVectors
  %results = vector.type_cast %output : !Output to !OutputVectors
  %tile = memref.alloca() : !Tile
  %zero = arith.constant dense<$ZERO> : !Sum
  affine.for %n = 0 to $BATCH {
  affine.for %h = 0 to $HEIGHT {
  affine.for %column = 0 to $WIDTH step $TILE_W {
  affine.for %v = 0 to $VECTORS {
    // A last tile that would jut out overlaps its neighbour instead.
    %w = affine.min affine_map<(w) -> (w, $WIDTH - $TILE_W)>(%column)
    %top = affine.apply affine_map<(h) -> (h * $STRIDE_H)>(%h)
    %left = affine.apply affine_map<(w) -> (w * $STRIDE_W)>(%w)
    %patch = memref.subview %pixels[%n, %top, %left, %v] $PATCH : !ImageVectors to !Patch
    %filter = memref.subview %filters[%v, 0, 0] $FILTER : !WeightVectors to !Filter
    %place = memref.subview %results[%n, %h, %w, %v] $PLACE : !OutputVectors to !Place

    linalg.generic {indexing_maps = [#tile], iterator_types = ["parallel"]}
        outs(%tile : !Tile) {
    ^bb0(%unused: !Sum):
      linalg.yield %zero : !Sum
    }
    linalg.generic {
        indexing_maps = [#patch, #filter, #sums],
        iterator_types = ["reduction", "reduction", "parallel"]}
        ins(%patch, %filter : !Patch, !Filter) outs(%tile : !Tile) {
    ^bb0(%x: !In, %y: !In, %sum: !Sum):
      %wide_x = $WIDEN %x : !In to !Sum
      %wide_y = $WIDEN %y : !In to !Sum
      %product = $MUL %wide_x, %wide_y : !Sum
      %next = $ADD %sum, %product : !Sum
      linalg.yield %next : !Sum
    }
    linalg.generic {indexing_maps = [#tile, #place], iterator_types = ["parallel"]}
        ins(%tile : !Tile) outs(%place : !Place) {
    ^bb0(%sum: !Sum, %unused: !Out):
      %divisor = arith.constant $DIVISOR : f32
      %result = func.call @finish(%sum, %divisor) : (!Sum, f32) -> !Out
      linalg.yield %result : !Out
    }
  }}}}
  return
}
