from fastmargin.io.unfinished import has_unwritten_space, writers_of

__all__ = ["has_unwritten_space", "writers_of"]
