"""Where an image's results go. It imports little, so that a command can check before it loads."""

import functools

from fastmargin.report.folders import place_for

# Apart from any DUV results of the same file.
require_room = functools.partial(place_for, part=" confocal")
