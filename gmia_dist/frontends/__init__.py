"""Front ends: how recordings become segments, and how segments become GMIA problems."""
