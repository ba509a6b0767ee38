"""Markdown as a PDF, and as LaTeX that gives the same pages.

markdown.py reads the text, pandoc.py translates it, and pdf.py and tex.py finish each format.
Whatever cannot be typeset raises a ValueError that gives the cause.
"""
