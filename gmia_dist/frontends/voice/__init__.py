"""The parts of the speech presets."""
