"""The trusted process that runs an assignment's tests under pytest and scores them."""
