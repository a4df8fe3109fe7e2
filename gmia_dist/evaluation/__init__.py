"""Error rates, from scores on plain arrays."""
