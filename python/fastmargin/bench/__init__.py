"""Timings of fastmargin beside its peers, on this machine."""
