"""`fastmargin worker`: a process that another program drives with lines of JSON."""

from fastmargin.service.worker.lanes import serve

__all__ = ["serve"]
