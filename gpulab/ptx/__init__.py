"""PTX text to tree and back, and what can be learned from the tree."""
