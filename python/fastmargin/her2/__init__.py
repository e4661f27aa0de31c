"""HER2 scoring from H&E, with Grad-CAM and StarDist nuclei."""
