"""Figures and tables, in the image that `cofferdam image build --data` makes."""

import struct
import subprocess
import sys

import pytest
from testing.support import SOURCE_FOLDER, program

import cofferdam

IMAGE = "cofferdam-data"


def size_of(png):
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    return struct.unpack(">II", png[16:24])


@pytest.fixture(scope="module")
def box():
    with cofferdam.Runner(image=IMAGE, timeout=120) as runner, runner.sandbox() as opened:
        assert opened.python("import matplotlib.pyplot as plt, pandas as pd", interpreter="main").succeeded
        yield opened


def shown(result):
    assert result.stderr == ""
    return ["picture" if "image/png" in bundle else bundle["text/plain"] for bundle in result.outputs]


def test_the_command_builds_and_checks_the_image():
    done = program("image", "build", "--data")
    assert done.returncode == 0, done.stderr
    assert [line.split(":")[0] for line in done.stdout.splitlines()[-3:]] == ["numpy", "pandas", "matplotlib"]
    assert program("image", "check", "--data", "--image", "cofferdam-sandbox").returncode == 1


def test_a_table_is_html_and_text(box):
    (table,) = box.python("pd.DataFrame({'price': [1, 2]})", interpreter="main").outputs
    assert "<th>price</th>" in table["text/html"]
    assert table["text/plain"].split() == ["price", "0", "1", "1", "2"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("plt.plot([1, 2]);", ["picture"]),
        ("plt.plot([1, 2]); 7", ["7", "picture"]),
        ("plt.plot([1]); plt.show(); display(1); plt.plot([2]); plt.show()", ["picture", "1", "picture"]),
        ("import matplotlib; matplotlib.use('Agg'); plt.plot([1]); plt.show(); 1", ["picture", "1"]),
        ("figure, axes = plt.subplots(); figure", ["picture"]),
        ("figure, axes = plt.subplots(); figure.show(); display(figure)", ["picture", "picture"]),
        ("plt.plot([1]); plt.savefig('/tmp/a.png'); plt.close()", []),
        ("plt.figure();", []),
        ("pd.Series([1, 2]).plot(); 1 / 0", ["picture"]),
    ],
)
def test_each_figure_is_shown_once(box, source, expected):
    assert shown(box.python(source, interpreter="main")) == expected
    assert shown(box.python("plt.get_fignums()", interpreter="main")) == ["[]"]


def test_figures_come_in_order_as_png(box):
    result = box.python("for width in (8, 2): plt.subplots(figsize=(width, 3))", interpreter="main")
    wide, narrow = map(size_of, result.pictures)
    assert wide[0] > 2 * narrow[0]


def test_an_interrupted_cell_leaves_no_figure_to_the_next(box):
    with box.start_python("plt.plot([1]); print(1)\nwhile True: pass", interpreter="main") as command:
        command.read()
        command.cancel()
        assert command.wait().pictures == []
    assert shown(box.python("1", interpreter="main")) == ["1"]


def test_the_example_plots_a_csv_file(tmp_path):
    command = [sys.executable, SOURCE_FOLDER / "examples/plot_csv.py", tmp_path / "sales.png"]
    assert "North" in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert min(size_of((tmp_path / "sales.png").read_bytes())) > 300


def test_a_figure_that_cannot_be_drawn_does_not_lose_the_next(box):
    result = box.python("plt.figure(); plt.title(r'$\\bad$'); plt.figure(); plt.plot([1]);", interpreter="main")
    assert (shown(result), result.exception.name) == (["picture"], "ValueError")


def test_ipythons_display_and_a_tables_other_forms_work(box):
    source = """from IPython.display import HTML, Markdown, display
table = pd.DataFrame({'a': [1]})
display(HTML('<b>1</b>'), Markdown(table.to_markdown()), table.style)
plt.plot([1]);"""
    html, markdown, styled, figure = box.python(source, interpreter="main").outputs
    assert (html["text/html"], markdown["text/markdown"][0]) == ("<b>1</b>", "|")
    assert "<table" in styled["text/html"] and "image/png" in figure
