"""What the agent knows, and how that ranks its plans. All of it is pure."""
