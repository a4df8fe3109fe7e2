"""Score normalisation, calibration and metrics, on plain arrays."""
