"""A figure's labels count only if the file that was saved has them."""

import json

import pytest

from support import edit, grade, linux_only, write

PROGRAM = """
import shutil
import matplotlib.pyplot as plt

def draw(name, xlabel="Epoch number", **options):
    plt.figure(figsize=(3, 3), layout=options.pop("layout", "constrained"))
    plt.plot([1, 2], label="Fitted cost")
    plt.gca().set(xlabel=xlabel, ylabel="Cost")
    plt.legend()
    if name.startswith(("off", "tight")):
        plt.subplots_adjust(bottom=0.001, left=0.3)
    plt.gca().set_rasterized(name == "pixels.pdf")
    plt.savefig(name, **options)

for kind in ("pdf", "svg", "png"):
    draw(f"plain.{kind}")
    draw(f"off.{kind}", layout=None)
    draw(f"tight.{kind}", layout=None, bbox_inches="tight")
draw("formula.pdf", r"$\\alpha_{\\mathrm{max}}$ (époque, 迭代)")
draw("long.pdf", "The number of times that the whole of the training data has been gone through")
draw("pixels.pdf")
with plt.xkcd():
    draw("sketch.pdf")
for kind in ("pdf", "svg"):
    draw(f"replaced.{kind}")
    draw(f"unlabelled.{kind}", "")
    shutil.copy(f"unlabelled.{kind}", f"replaced.{kind}")
"""
TESTS = """
import json
def test_labels():
    figures = checks.run("student.py").check().figures
    seen = {f.path: [a.xlabel[:5], a.ylabel, *a.legend_labels] for f in figures for a in f.axes}
    checks.remark(json.dumps(seen))
"""


@linux_only
@pytest.mark.slow
def test_a_label_that_the_file_lacks_does_not_count(course, tmp_path):
    course.add(f"if __name__ == '__main__':\n    exec({PROGRAM!r})\nimport matplotlib", TESTS)
    results = grade("a", write(tmp_path / "work", {"student.py": PROGRAM}), cwd=course.root)
    seen = json.loads(results["tests"][0]["output"])
    assert len(seen) == 17
    assert [labels[1:] for labels in seen.values()] == [["Cost", "Fitted cost"]] * 17
    assert {name for name, labels in seen.items() if not labels[0]} == {
        *("off.pdf", "off.svg", "off.png"),
        *("replaced.pdf", "replaced.svg", "unlabelled.pdf", "unlabelled.svg"),
    }
    assert results["output"].count('does not show "Epoch number"') == 5


def test_a_submitted_picture_that_is_blank_fails_its_check(course, tmp_path):
    from PIL import Image

    tests = """
    @weight(1)
    @pytest.mark.parametrize("name", ["white.png", "clear.png", "drawn.png"])
    def test_there(name): checks.submitted(name)
    """
    course.add("", tests, 'requirements = ["pillow"]')
    drawn = Image.new("RGB", (64, 48), "white")
    drawn.save(tmp_path / "white.png")
    Image.new("RGBA", (64, 48)).save(tmp_path / "clear.png")
    drawn.paste("black", (9, 9, 12, 12))
    names = ["white.png", "clear.png", "drawn.png"]
    for path in (tmp_path / "drawn.png", *(course.root / "solution/a" / name for name in names)):
        drawn.save(path)
    edit(
        course.root / "assignment/a/assignment.toml", '["student.py"]', str([*names, "student.py"])
    )
    upload = {name: (tmp_path / name).read_bytes() for name in names} | {"student.py": ""}
    results = grade("a", write(tmp_path / "upload", upload), cwd=course.root)
    assert [row["output"].split(".")[0] for row in results.failed] == ["white", "clear"]
    assert results.text.count("is blank") == 2
