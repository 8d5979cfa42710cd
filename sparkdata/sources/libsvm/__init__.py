"""LibSVM and SVMLight files."""
