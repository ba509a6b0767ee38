import rubric.mistakes  # noqa: F401  The public tests are diagnosed with these too.
