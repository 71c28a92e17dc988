"""Versioned file formats for tables, bulk arrays and models."""
