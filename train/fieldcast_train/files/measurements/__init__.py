"""Recognition of measured quantities in columns, and their conversion to standard units."""
