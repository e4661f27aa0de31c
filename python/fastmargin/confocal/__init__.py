"""Morphometry of nuclei and ducts in confocal fluorescence images."""
