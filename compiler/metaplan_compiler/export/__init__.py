"""Writing artifacts and their ONNX models."""
