"""The speech presets, and their parts."""
