"""Keeps what a build makes, under a hash of everything that it was made from."""
