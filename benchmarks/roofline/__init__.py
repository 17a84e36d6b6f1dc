"""The sections on the measured ceilings, and the roofs that follow from them."""
