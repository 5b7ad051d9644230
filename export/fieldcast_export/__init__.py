"""Convert run directories to verified .tflite and .onnx files. See docs/export.md."""
