"""Tracing of models to ONNX, and verification of the exported graph."""
