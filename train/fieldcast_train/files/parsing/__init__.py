"""Parsing of files into tables, and of cells into numbers and timestamps."""
