"""MkDocs hooks, so that the pages can be read both in the repository and as a site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def on_config(config):
    """The navigation is the README's table of pages."""
    rows = re.findall(r"^\| \[(.+?)\]\(docs/(.+?)\)", read("README.md"), re.M)
    examples = [{path.name: f"examples/{path.stem}.md"} for path in EXAMPLES]
    pages = [("Home", "index.md"), *rows, ("Changelog", "CHANGELOG.md"), ("Licence", "LICENSE.md")]
    config.nav = [*({title: page} for title, page in pages), {"Examples": examples}]


def on_files(files, config):
    pages = {
        "index.md": read("README.md").replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.md)"),
        "CHANGELOG.md": read("CHANGELOG.md").replace("](docs/", "]("),
        "LICENSE.md": read("LICENSE"),
        **{f"examples/{path.stem}.md": f"# {path.name}\n\n```python\n{read(path)}```" for path in EXAMPLES},
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"\]\((?:\.\./)?(examples/\w+)\.py\)", r"](\1.md)", markdown)
    return markdown.replace("](../README.md", "](index.md").replace("](../CHANGELOG.md", "](CHANGELOG.md")


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")
