"""What a link needs beyond zig's own: the libraries of a static one, and link-time optimisation."""
