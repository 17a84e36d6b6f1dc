"""What all engines share: a model's weights in one file, its inputs, and the right outputs."""
