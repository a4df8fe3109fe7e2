"""The list of stages, what is out of date, and running what is."""
