"""What instructions compute, one file for each family. Operand fetch, guards and write-back are the decoder's."""
