"""Front ends: how a recording becomes segments, and how segments become signatures and scores."""
