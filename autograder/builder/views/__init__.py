"""What the runner, and each worker that runs tests, may hold of the tests' code.

This runs on the zip's Python, which may have syntax that ours lacks.
"""
