from pathlib import Path
from autograder.build.typesetting import pandoc
def write(document):
    return (Path(__file__).with_name("preamble.tex").read_text()+"\\begin{document}\n"+pandoc.translate(document.html,"latex")+"\\end{document}\n").encode()
