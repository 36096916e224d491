"""The platform layer on CPython."""
