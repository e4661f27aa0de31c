"""From a lab's labelled slides to a model, and to the figures that defend it."""
