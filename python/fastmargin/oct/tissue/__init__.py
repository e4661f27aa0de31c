"""Adipose, benign dense or malignant: the class of each sub-image of an en face view."""
