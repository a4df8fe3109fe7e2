"""Other methods and other settings, measured on a store."""
