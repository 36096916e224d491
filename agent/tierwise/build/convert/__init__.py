"""Writes a model of another format as an ONNX graph."""
