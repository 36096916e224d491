"""What a box counts, and how that reaches the collector."""
