"""Declares the known mistakes before any test runs, so that they explain the public tests too."""

import rubric.mistakes  # noqa: F401
