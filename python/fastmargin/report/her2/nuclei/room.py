"""Where an image's results go. It imports little, so that a command can check before it loads."""

import functools

from fastmargin.report.folders import place_for

require_room = functools.partial(place_for, suffix="-nuclei")
