"""The checks of HW03 beyond the public tests."""
