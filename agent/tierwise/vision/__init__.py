"""From pixels to tensors, and from tensors to results."""
