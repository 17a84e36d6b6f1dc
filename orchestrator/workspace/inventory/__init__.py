"""An inventory: the devices of a lab, and what to run on them."""
