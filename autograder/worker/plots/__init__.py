"""Describing what a matplotlib figure holds, as plain data. These modules need matplotlib."""
