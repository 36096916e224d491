"""Keeps one verified plan serving: a state machine, and the driver that does what it says."""
