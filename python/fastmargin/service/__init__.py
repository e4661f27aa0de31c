"""Ways in beyond one call: a cohort, a watched folder, and a worker process."""
