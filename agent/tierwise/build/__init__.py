"""From one source model to a release."""
