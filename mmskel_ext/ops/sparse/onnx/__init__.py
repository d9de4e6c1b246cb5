"""The engine that export traces: the sparse interface in standard ONNX operators."""
