"""The training loop, data splits and hyperparameter tuning that all tasks share."""
