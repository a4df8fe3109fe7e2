"""Whole corpora: audit the labels, group the unlabelled, find people in long recordings."""
