"""The platform layer inside Pyodide."""
