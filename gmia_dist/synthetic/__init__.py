"""Made-up corpora, for the demo and for tests."""
