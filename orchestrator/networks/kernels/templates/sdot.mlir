  %y$AT = vector.extract_strided_slice %y {offsets = [$BYTE], sizes = [16], strides = [1]}
      : !Filters to vector<16xi8>
  %old$AT = vector.extract_strided_slice %sum$AT {offsets = [$LANE], sizes = [4], strides = [1]}
      : !Sum to vector<4xi32>
  %new$AT = arm_neon.intr.sdot %old$AT, %y$AT, %x : vector<16xi8>, vector<16xi8> to vector<4xi32>
  %sum$NEXT = vector.insert_strided_slice %new$AT, %sum$AT {offsets = [$LANE], strides = [1]}
      : vector<4xi32> into !Sum
