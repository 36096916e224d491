"""What becomes of a result: tracks, rules and the user's hooks."""
