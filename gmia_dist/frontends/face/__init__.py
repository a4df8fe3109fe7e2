"""The parts of the face front ends."""
