"""OCT attenuation imaging, and tissue classification."""
