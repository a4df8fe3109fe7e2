"""A file for each stage, with the functions that workers run for it."""
