"""Reads ONNX graphs, and rewrites them for other sizes, precisions and backends."""
