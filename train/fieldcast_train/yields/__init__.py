"""The yield task: predict crop yield by region and year."""
