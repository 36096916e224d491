"""A TFLite model becomes an ONNX graph that LiteRT agrees with."""
