"""What compiled code may call beyond the C library, linked in so that devices need nothing."""
