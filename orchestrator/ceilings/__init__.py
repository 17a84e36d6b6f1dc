"""A machine's peaks and bandwidths: measured, remembered, and turned into roofs."""
