"""Fetches a model from a path, a URL, the hub or a package."""
