"""The manual's examples in Python run, its links lead somewhere, and it names the public types."""

import re

import pytest
from testing.support import SOURCE_FOLDER

import cofferdam

PAGES = sorted([*SOURCE_FOLDER.glob("*.md"), *SOURCE_FOLDER.glob("docs/**/*.md")])
EXAMPLES = [
    pytest.param(example, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_prints_what_its_comments_say(example, capsys):
    exec(example, {})
    expected = re.findall(r"print\(.*  # (.*)", example)
    assert expected
    assert capsys.readouterr().out.splitlines() == expected


def test_links_lead_to_a_file_and_a_heading():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page))]
    assert len(links) > 100
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.name}: {link}")
    assert broken == []


def test_each_public_type_is_named():
    names = set(cofferdam.__all__)
    for header in SOURCE_FOLDER.glob("include/cofferdam/*.hpp"):
        public = re.sub(r"namespace detail \{.*?\} // namespace detail", "", header.read_text(), flags=re.DOTALL)
        names.update(re.findall(r"^(?:struct|class|enum class) (\w+)(?<!_t) [:{]", public, re.MULTILINE))
    assert {"runner", "chunk", "Runner"} <= names
    reference = "".join(prose_of(page) for page in SOURCE_FOLDER.glob("docs/reference/*.md"))
    assert [name for name in sorted(names) if not re.search(rf"`(\w+::)?{name}`", reference)] == []
