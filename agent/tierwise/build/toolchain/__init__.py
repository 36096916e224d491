"""Fetches the runtimes, and makes what a release needs of them, under Node."""
