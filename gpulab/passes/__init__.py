"""Tree to tree, one file a pass. `runtime/build.py` spells out their order."""
