"""A network made into a fast callable."""
