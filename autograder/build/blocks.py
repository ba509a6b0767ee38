"""Markdown with $math$, as the blocks that both the TeX and the PDF writer lay out."""

from __future__ import annotations

from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from autograder.model.markers import PLACEHOLDER

ANSWER_POINTS = 88  # The height of the room for an answer.
Span = tuple[str, str]  # A style ("plain", "strong", "em", "code" or "math") and its text.


@dataclass
class Block:
    kind: str  # "h1", "h2", "h3", "text", "code", "math", "table", "answer" or "break"
    spans: list[Span] = field(default_factory=list)
    rows: list[list[list[Span]]] = field(default_factory=list)
    indent: int = 0
    bullet: str = ""


def parse(text: str) -> list[Block]:
    markdown = MarkdownIt("commonmark").enable("table")
    markdown.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_labels=False)
    return _blocks(SyntaxTreeNode(markdown.parse(text)), 0)


def _blocks(parent: SyntaxTreeNode, indent: int) -> list[Block]:
    blocks = []
    for node in parent.children:
        if node.type in ("bullet_list", "ordered_list"):
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                inner = _blocks(item, indent + 1) or [Block("text", indent=indent + 1)]
                inner[0].bullet = "•" if node.type == "bullet_list" else f"{number}."
                blocks += inner
        elif node.type == "table":
            rows = [
                [_spans(c) for c in row.children] for part in node.children for row in part.children
            ]
            blocks.append(Block("table", rows=rows, indent=indent))
        elif node.type in ("fence", "code_block", "math_block"):
            kind = "math" if node.type == "math_block" else "code"
            text = " ".join(node.content.split()) if kind == "math" else node.content.rstrip("\n")
            blocks.append(Block(kind, [(kind, text)], indent=indent))
        elif node.type == "heading":
            blocks.append(Block(min(node.tag, "h3"), _spans(node, "strong")))
        elif node.type == "paragraph":
            blank = node.children[0].content == PLACEHOLDER
            spans = [("em", "Answer:")] if blank else _spans(node)
            blocks.append(Block("answer" if blank else "text", spans, indent=indent))
        elif node.type == "hr":
            blocks.append(Block("break"))
        elif node.type == "blockquote":
            blocks += _blocks(node, indent + 1)
        elif not node.content.startswith("<!--"):
            raise ValueError(f"HTML cannot be typeset: {node.content[:40]}")
    return blocks


def _spans(parent: SyntaxTreeNode, style: str = "plain") -> list[Span]:
    spans = []
    for node in parent.children:
        if node.type == "image":
            raise ValueError("images cannot be typeset")
        if node.children:
            spans += _spans(node, node.type if node.type in ("strong", "em") else style)
            spans += [(style, f" ({node.attrs['href']})")] if node.type == "link" else []
        elif node.type != "inline":
            kind = {"code_inline": "code", "math_inline": "math"}.get(node.type, style)
            spans.append(
                (kind, node.content.replace("\n", " ") or " " * node.type.endswith("break"))
            )
    return spans
