"""`orch bisect`: the first slow commit or LLVM."""
