"""The forecasters' Keras models."""
