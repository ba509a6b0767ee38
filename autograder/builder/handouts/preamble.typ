// The look of a PDF. It follows preamble.tex, so that the two formats give much the same pages.
#set document(date: none)
#set page(paper: "us-letter", margin: 1in)
#set text(font: "New Computer Modern", size: 11pt, hyphenate: false, ligatures: false)
#set par(leading: 6pt, spacing: 12pt)
#set list(indent: 12pt)
#set enum(indent: 12pt)
#show heading: set block(above: 22pt, below: 13pt)
#show heading.where(level: 1): set text(size: 14.4pt)
#show heading.where(level: 2): set text(size: 12pt)
#show heading.where(level: 3): set text(size: 11pt)
#show raw.where(block: true): code => block(breakable: code.lines.len() > 12, code)
#set table(stroke: none, inset: (x: 6pt, y: 4pt))
#set table.hline(stroke: 0.4pt)
#show table: set align(left + horizon)
#show figure: set block(breakable: true)
// Typst would shrink a matrix within a sentence, and LaTeX does not.
#show math.mat: math.display
#set math.mat(column-gap: 0.9em)
// A line that holds a matrix has to be as tall as the matrix.
#show math.equation.where(block: false): set text(top-edge: "bounds", bottom-edge: "bounds")
// pandoc writes the bars of a norm as "parallel", which Typst would space as a relation.
#let parallel = math.class("normal", sym.bar.v.double)
// matrices.lua uses braces to stand for no brackets at all, and pandoc misspells double bars.
#let brackets = ("{": none, "||": sym.bar.v.double)
#let mat(delim: "(", ..cells) = math.mat(delim: brackets.at(delim, default: delim), ..cells)

#let answer = block(height: 100pt, breakable: false, emph[Answer:])
