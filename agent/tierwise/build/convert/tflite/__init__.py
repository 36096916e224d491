"""Converts a TFLite model to an ONNX graph, and checks the result against LiteRT."""
