"""A policy as an ONNX model. Importing these modules needs the `onnx` extra."""
