"""Export a Keras model and scikit-learn scalers that were trained outside fieldcast."""
