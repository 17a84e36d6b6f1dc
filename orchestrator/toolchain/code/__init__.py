"""Reading the code that a compiler made: its loops, and their SIMD."""
