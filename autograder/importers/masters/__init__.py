"""Turning an otter master or an nbgrader source into a notebook assignment."""
