"""The parts of the `speech` preset."""
