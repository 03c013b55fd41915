"""Records of the book's long runs, which `advlib.records` reads."""
