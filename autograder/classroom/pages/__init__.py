"""Self-contained pages: a report for each submission, and the class's own.

Templates escape all text. Markup is made only in `code`, `prose` and `mathml`.
"""

from autograder.classroom.pages.overview import write_class

__all__ = ["write_class"]
