"""The image task: classify JPEG and PNG files."""
