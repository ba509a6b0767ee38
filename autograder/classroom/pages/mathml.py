"""A student's TeX as MathML, which browsers lay out with no script or font to fetch."""

from __future__ import annotations

import html
import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from markupsafe import Markup

MAX_FORMULA = 5_000
# latex2mathml passes a formula's own text, links and styles through, so its tree is written out
# here, with only these elements and attributes.
_ELEMENTS = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mstyle", "mphantom", "menclose"),
    *("mfrac", "msqrt", "mroot", "msub", "msup", "msubsup", "munder", "mover", "munderover"),
    *("mtable", "mtr", "mtd"),
}
_ATTRIBUTES = {
    *("display", "displaystyle", "mathvariant", "stretchy", "fence", "form", "accent", "width"),
    *("movablelimits", "linethickness", "columnalign", "minsize", "maxsize", "lspace", "rspace"),
}
_VALUE = re.compile(r"[a-z-]{1,20}|\d(\.\d{1,6})?(em)?")
_DEFINITION = re.compile(r"\\((re)?new(command|environment)|def)\b")  # These can grow without end.
_ALIGNED = re.compile(r"(\\(?:begin|end))\{(?:aligned|eqnarray\*?)\}")
_BARE = re.compile(r"\\(?:begin|end)\{(?:equation|gather|gathered|displaymath)\*?\}")


@lru_cache(512)
def formula(tex: str, is_block: bool) -> Markup:
    """A formula that cannot be converted is shown as it was typed."""
    from latex2mathml.converter import convert_to_element  # It is slow to load, and often unused.

    as_typed = Markup("<code>{0}{1}{0}</code>").format("$$" if is_block else "$", tex)
    if len(tex) > MAX_FORMULA or _DEFINITION.search(tex):
        return as_typed
    tex = _BARE.sub("", _ALIGNED.sub(r"\1{align*}", tex))
    if is_block and "\\\\" in tex and r"\begin" not in tex:  # Browsers break no line in a formula.
        tex = rf"\begin{{matrix}}{tex}\end{{matrix}}"
    try:
        return Markup(_written(convert_to_element(tex, display="block" if is_block else "inline")))
    except Exception:  # It has an exception of its own for each kind of slip.
        return as_typed


def _written(element: Element) -> str:
    tag = element.tag if element.tag in _ELEMENTS else "mrow"
    attributes = "".join(
        f' {name}="{value}"'
        for name, value in element.attrib.items()
        if name in _ATTRIBUTES and _VALUE.fullmatch(value)
    )
    text = html.escape(html.unescape(element.text or ""))
    return f"<{tag}{attributes}>{text}{''.join(map(_written, element))}</{tag}>"
