"""Cutting an assignment down to what some of its tests need. This runs on the zip's Python."""
