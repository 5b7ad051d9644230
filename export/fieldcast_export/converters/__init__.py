"""The TFLite and ONNX converters, and the worker process that runs them."""
