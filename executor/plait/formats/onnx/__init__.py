"""The ONNX reader. It is imported only when a file has to be parsed."""
