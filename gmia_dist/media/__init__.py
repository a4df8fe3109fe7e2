"""Decoders: an open file in, arrays out."""
