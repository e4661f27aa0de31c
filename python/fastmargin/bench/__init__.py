"""Measuring and checking fastmargin on the user's own machine."""
