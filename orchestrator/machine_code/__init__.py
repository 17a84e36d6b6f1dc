"""Reading machine code: `reading` is the way in, and `models` is what comes out."""
