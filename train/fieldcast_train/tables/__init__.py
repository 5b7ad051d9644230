"""The table task: predict numeric or categorical columns from a table's other columns."""
