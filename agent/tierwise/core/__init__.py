"""The agent's decisions, free of any platform."""
