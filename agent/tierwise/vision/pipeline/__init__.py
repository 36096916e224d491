"""Several stages on one frame, and what they remember from one frame to the next."""
