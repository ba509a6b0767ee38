"""A document as LaTeX that students can type into, and that a minimal pdflatex compiles.

The machine that builds may have no TeX, so a document is held to lists of what is known to work.
"""

from __future__ import annotations

import re
from pathlib import Path

from autograder.builder.typesetting import formulas, pandoc
from autograder.builder.typesetting.markdown import Document

_PREAMBLE = Path(__file__).with_name("preamble.tex")
# pandoc knows these commands of mathematics, and the preamble's packages define them.
COMMANDS = frozenset(Path(__file__).with_name("tex_commands.txt").read_text("utf-8").split())
# pdflatex sets these characters beyond ASCII in prose without being told how.
CHARACTERS = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"
    "ĀāĂăĆćČčĎďĒēĖėĚěĞğĪīİıĽľŁłŃńŇňŌōŐőŒœŘřŚśŞşŠšŢţŤťŪūŮůŰűŸŹźŻżŽžȘșȚț"
    "\N{NO-BREAK SPACE}¡¿¢£¥€§¶©®™ªº°¹²³µ¼½¾–—‘’“”†‡•…‰"  # noqa: RUF001
)
_ENVIRONMENTS = re.compile(r"[pbBvV]?matrix|cases|aligned|gathered|split|array")
_TEXT = re.compile(r"\\(?:text[a-z]*|mbox)\{([^{}$]*)")
_DOUBLE_SCRIPT = re.compile(r"(?<!\\)([_^])(\w|\\[A-Za-z]+|\{[^{}]*\})\s*\1")
_LIST_EDGE = re.compile(r"<(/?)(?:ul|ol|blockquote)\b")
MAX_LIST_DEPTH = 4


def write(document: Document) -> bytes:
    for formula in document.formulas:
        _check_formula(formula)
    _check_list_depth(document.html)
    body = pandoc.translate(document.html, "latex")
    symbols = sorted({character for character in body if not character.isascii()} - CHARACTERS)
    preamble = _PREAMBLE.read_text("utf-8") + "".join(map(_declare, symbols))
    return f"{preamble}\n\\begin{{document}}\n\n{body}\n\\end{{document}}\n".encode()


def _check_formula(formula: str) -> None:
    for command in re.findall(r"\\(?:([A-Za-z]+)|.)", formula):
        if command and command not in COMMANDS:
            raise formulas.refusal(formula, f"\\{command} is not in LaTeX, amsmath or amssymb")
    for environment in re.findall(r"\\begin\s*\{(.*?)\}", formula):
        if not _ENVIRONMENTS.fullmatch(environment):
            cause = f"use a matrix, cases, aligned or gathered in place of {environment}"
            raise formulas.refusal(formula, cause)
    if any(re.search(r"(?<!\\)[_^#&]", text) for text in _TEXT.findall(formula)):
        raise formulas.refusal(formula, r"inside \text, write \_, \# and \&, and no ^")
    if _DOUBLE_SCRIPT.search(formula):
        raise formulas.refusal(formula, "a double subscript or superscript needs braces")
    for character in sorted(CHARACTERS.intersection(_TEXT.sub("", formula))):
        raise formulas.refusal(formula, f"write {character} inside \\text{{}}")


def _check_list_depth(html: str) -> None:
    depth = 0
    for closing in _LIST_EDGE.findall(html):
        depth += -1 if closing else 1
        if depth > MAX_LIST_DEPTH:
            raise ValueError(f"LaTeX cannot nest lists and quotations over {MAX_LIST_DEPTH} deep")


def _declare(symbol: str) -> str:
    """Tell pdflatex how to set a symbol such as α. pandoc knows the command for each."""
    formula = pandoc.translate(f"<math><mi>{symbol}</mi></math>", "latex").strip()[2:-2]
    if not formula.isascii() or not COMMANDS.issuperset(re.findall(r"\\([A-Za-z]+)", formula)):
        raise ValueError(f"pdflatex cannot typeset the character {symbol} (U+{ord(symbol):04X})")
    return f"\\DeclareUnicodeCharacter{{{ord(symbol):04X}}}{{\\ensuremath{{{formula}}}}}\n"
