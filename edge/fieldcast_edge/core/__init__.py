"""Quantities, readings, hourly aggregation and solar geometry, shared by all higher layers."""
