"""Serving a release and driving it in real browsers."""
