"""A submission as isolated tests see it: modules, objects, runs and notebooks in workers."""
