"""Pure functions over samples and ceilings: statistics, roofline and verdicts."""
