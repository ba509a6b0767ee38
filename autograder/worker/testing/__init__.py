"""Running `in_worker` tests under pytest. The supervisor loads this only for zips that have any."""
