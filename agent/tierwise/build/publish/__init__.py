"""Variants become `dist/`."""
