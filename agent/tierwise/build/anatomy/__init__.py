"""Turns what a project declares about keypoints into the tables of a release."""
