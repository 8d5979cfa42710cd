"""A loader's place in its data: which version it reads, how far it is, and that ranks agree."""
