"""Reading a master in the format of `otter assign`."""
