"""Blocks as LaTeX that students can edit, and that any TeX installation compiles."""

from __future__ import annotations

from autograder.build.blocks import ANSWER_POINTS, Block, Span

_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=1in]{geometry}
\usepackage{amsmath,amssymb}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\pagestyle{empty}
\begin{document}
"""
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "•": r"$\bullet$"}
)
_STYLES = {"plain": "%s", "strong": r"\textbf{%s}", "em": r"\emph{%s}", "code": r"\texttt{%s}"}
_HEADINGS = {"h1": "section", "h2": "subsection", "h3": "subsubsection"}


def write(blocks: list[Block]) -> bytes:
    return "\n".join([_PREAMBLE, *(f"{_block(b)}\n" for b in blocks), "\\end{document}\n"]).encode()


def _text(spans: list[Span]) -> str:
    return "".join(
        f"${t}$" if s == "math" else _STYLES[s] % t.translate(_ESCAPES) for s, t in spans
    )


def _block(block: Block) -> str:
    if block.kind in _HEADINGS:
        return f"\\{_HEADINGS[block.kind]}*{{{_text(block.spans)}}}"
    if block.kind == "break":
        return r"\newpage"
    if block.kind == "math":
        return f"\\[ {block.spans[0][1]} \\]"
    if block.kind == "code":
        return f"\\begin{{verbatim}}\n{block.spans[0][1]}\n\\end{{verbatim}}"
    if block.kind == "table":
        head, *rows = (" & ".join(map(_text, row)) + r" \\" for row in block.rows)
        columns = "l" * len(block.rows[0])
        return "\n".join(
            [f"\\begin{{tabular}}{{{columns}}}", head, r"\hline", *rows, r"\end{tabular}"]
        )
    text = _text(block.spans)
    if block.kind == "answer":
        hint = "% Type your answer here, and delete the next line."
        return f"\\nopagebreak{text}\n{hint}\n\\vspace{{{ANSWER_POINTS}pt}}"
    if block.indent:
        bullet = block.bullet.translate(_ESCAPES)
        return f"\\begin{{itemize}}\n\\item[{bullet}] {text}\n\\end{{itemize}}"
    return text
