"""`orch roofline`: the least time that a kernel can take, with no device."""
