"""The platform on CPython and onnxruntime, for kiosks and camera boxes."""
