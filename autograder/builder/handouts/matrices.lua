-- A pandoc filter that respells the matrices that pandoc translates wrongly for Typst.
--
-- pandoc writes a matrix without brackets as loose lines, and gives a determinant double bars.
-- It does translate Bmatrix rightly, so each of these becomes a Bmatrix between the brackets that
-- it should have, and preamble.typ hides a Bmatrix's own braces.

local BRACKETS = {
  matrix = { "", "" },
  array = { "", "" },
  vmatrix = { "\\left|", "\\right|" },
  Bmatrix = { "\\left\\{", "\\right\\}" },
}

local function respell_edge(edge, environment)
  local brackets = BRACKETS[environment]
  if not brackets then return nil end
  return edge == "begin" and brackets[1] .. "\\begin{Bmatrix}" or "\\end{Bmatrix}" .. brackets[2]
end

-- Typst, unlike LaTeX, leaves no gap between a case and its condition.
local function space_cases(rows)
  return "\\begin{cases}" .. rows:gsub("([^\\])&", "%1&\\quad ") .. "\\end{cases}"
end

function Math(formula)
  formula.text = formula.text
    :gsub("\\begin{cases}(.-)\\end{cases}", space_cases)
    :gsub("\\begin{array}%s*%b{}", "\\begin{array}")
    -- A brace that has no partner would not grow to the height of its rows.
    :gsub("\\left\\{%s*\\begin{array}(.-)\\end{array}%s*\\right%.", space_cases)
    :gsub("\\left\\{%s*\\begin{aligned}(.-)\\end{aligned}%s*\\right%.", "\\begin{cases}%1\\end{cases}")
    :gsub("\\(%a+){(%a+)}", function(command, argument)
      if command == "begin" or command == "end" then return respell_edge(command, argument) end
    end)
  return formula
end
