"""Timings of a release's plans: envelopes and baselines."""
