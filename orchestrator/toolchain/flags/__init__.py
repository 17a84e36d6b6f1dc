"""What a C compiler's flags mean: whose stand, and which stage of a build each belongs to."""
