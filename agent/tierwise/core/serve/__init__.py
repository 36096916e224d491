"""Frames in, and results and news out."""
