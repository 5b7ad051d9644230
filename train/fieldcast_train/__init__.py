"""The desktop side of fieldcast: read files, train and evaluate. See docs/python-api.md."""

import os

# TensorFlow reads these variables at import. Without them it prints banners over our output.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
