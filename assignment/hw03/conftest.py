import rubric.mistakes  # noqa: F401  Declared here, they explain the public tests too.
