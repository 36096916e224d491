"""Receives telemetry, rolls it up and reports on it."""
