"""From whatever a student uploaded to one clean folder."""

from autograder.grading.uploads.listing import MAX_BYTES, Loose, Packed, Upload
from autograder.grading.uploads.unpacking import unpack

__all__ = ["MAX_BYTES", "Loose", "Packed", "Upload", "unpack"]
