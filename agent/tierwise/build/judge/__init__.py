"""Measures each variant's quality and time, and decides whether it ships."""
