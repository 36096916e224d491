"""Checks that pass or fail a release: the matrix, the audit and the doctor."""
