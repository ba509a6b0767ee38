"""Finding or downloading a Python, and making environments from it with uv."""
