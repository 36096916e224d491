"""Recognises the families of the `detect` task, and tests their readings."""
