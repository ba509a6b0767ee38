-- A pandoc filter with the rules of layout that the PDF and the LaTeX share.
-- preamble.typ and preamble.tex define the commands that it writes.

local LINE_CHARACTERS = 88 -- About as many as fit across a page, in prose and in code.
local stringify = pandoc.utils.stringify
local placeholder

local function raw(sources)
  return pandoc.RawBlock(FORMAT, sources[FORMAT])
end

local ANSWER = raw({
  typst = "#answer",
  latex = "\\answer\n% Type your answer here, and delete the next line.\n\\answerspace",
})

local function read_placeholder(metadata)
  placeholder = stringify(metadata.placeholder)
end

-- The placeholder may share a paragraph with its question, and may then stand at any word of it.
local function split_at_placeholder(paragraph)
  local wanted = pandoc.Inlines(placeholder)
  local blocks, words, index = pandoc.Blocks({}), pandoc.Inlines({}), 1
  local function end_paragraph()
    if #words > 0 then blocks:insert(pandoc.Para(words)) end
    words = pandoc.Inlines({})
  end
  while index <= #paragraph.content do
    local ahead = { table.unpack(paragraph.content, index, index + #wanted - 1) }
    if pandoc.Inlines(ahead) == wanted then
      end_paragraph()
      blocks:insert(ANSWER)
      index = index + #wanted
    else
      words:insert(paragraph.content[index])
      index = index + 1
    end
  end
  end_paragraph()
  return blocks:includes(ANSWER) and blocks or paragraph
end

local function page_break()
  -- Unlike Typst's page break, its column break is allowed inside a list.
  return raw({ typst = "#colbreak(weak: true)", latex = "\\newpage" })
end

-- A link's address is spelled out, because handouts are printed.
local function show_address(link)
  if stringify(link) == link.target:gsub("^mailto:", "") then return link end
  return { pandoc.Span(link.content), " (", pandoc.Link(link.target, link.target), ")" }
end

-- LaTeX has three levels of heading that stand on a line of their own.
local function limit_level(heading)
  heading.level = math.min(heading.level, 3)
  return heading
end

-- LaTeX would let a long line of code run off the page. Code is not coloured in either format.
local function fold_code(code)
  local folded, column = {}, 0
  for _, point in utf8.codes(code.text) do
    column = utf8.char(point) == "\n" and 0 or column + 1
    if column > LINE_CHARACTERS then
      table.insert(folded, "\n")
      column = 1
    end
    table.insert(folded, utf8.char(point))
  end
  return pandoc.CodeBlock(table.concat(folded))
end

-- LaTeX breaks the lines of a cell only if its column has a width.
local function fit_table(grid)
  local lengths, total = {}, 0
  for _, row in ipairs(grid.head.rows .. (grid.bodies[1] and grid.bodies[1].body or {})) do
    for column, cell in ipairs(row.cells) do
      local length = math.min(utf8.len(stringify(cell.contents)), LINE_CHARACTERS) + 3
      lengths[column] = math.max(lengths[column] or 0, length)
    end
  end
  for _, length in ipairs(lengths) do total = total + length end
  if total <= LINE_CHARACTERS then return grid end
  -- The square root leaves a column of short entries enough room for them.
  local shares = 0
  for _, length in ipairs(lengths) do shares = shares + math.sqrt(length) end
  for column, length in ipairs(lengths) do
    grid.colspecs[column] = { grid.colspecs[column][1], math.sqrt(length) / shares }
  end
  return grid
end

local function needs_introduction(block)
  if block == ANSWER or block.tag == "Table" or block.tag == "CodeBlock" then return true end
  return block.tag == "Para" and #block.content == 1 and block.content[1].mathtype == "DisplayMath"
end

-- A paragraph stays on the page of the formula, table, code or room for an answer that it introduces.
local function keep_with_next(blocks)
  for index = 1, #blocks - 1 do
    if blocks[index].tag == "Para" and needs_introduction(blocks[index + 1]) then
      local sticky = { ["typst:sticky"] = "true", ["typst:width"] = "100%" }
      blocks[index] = pandoc.Div(blocks[index], sticky)
    end
  end
  return blocks
end

-- pandoc does not escape all of Typst's shorthands, such as "-?", but a string has none.
local function quote_word(word)
  return pandoc.RawInline("typst", '#"' .. word.text:gsub('[\\"]', "\\%0") .. '";')
end

-- LaTeX prints every straight double quote as a closing one.
local function open_quote(word)
  return pandoc.Str((word.text:gsub('^([(%[]?)"(%w)', "%1“%2")))
end

local passes = {
  { Meta = read_placeholder },
  {
    Para = split_at_placeholder,
    Plain = split_at_placeholder,
    HorizontalRule = page_break,
    Link = show_address,
    Header = limit_level,
    CodeBlock = fold_code,
    Table = fit_table,
  },
}
if FORMAT == "typst" then
  table.insert(passes, { Blocks = keep_with_next, Str = quote_word })
else
  table.insert(passes, { Str = open_quote })
end
return passes
