"""A loaded gallery, which answers in this process."""
