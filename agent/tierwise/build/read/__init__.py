"""A source becomes a described model."""
