"""Ways in for software that is not Python: a watched folder, and a worker process."""
