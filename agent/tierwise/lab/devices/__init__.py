"""Emulated devices: a browser, a server, and what a tier does to them."""
