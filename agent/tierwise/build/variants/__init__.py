"""A described model becomes variants, each with its cost and quality."""
