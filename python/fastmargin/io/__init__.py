"""Slides, label tables and model files."""
