"""Reading the source of an nbgrader assignment."""
