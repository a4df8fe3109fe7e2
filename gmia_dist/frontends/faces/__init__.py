"""The presets for cropped faces, and their parts."""
