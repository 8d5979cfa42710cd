"""What all text files share: encodings, lines, quotes, cuts, and how values are written."""
