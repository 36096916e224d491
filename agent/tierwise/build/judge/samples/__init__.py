"""The pictures that variants are calibrated on and judged by."""
