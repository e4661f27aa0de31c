"""What the readers of slides, volumes and masks share."""
