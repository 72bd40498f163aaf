"""The manual as a site: `sphinx-build -W docs site`, with the extra `docs` installed.

The pages are plain Markdown, so that they also read well in the repository. The hooks at the end
supply what a site needs beyond that.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

import covjax

project = "covjax"
release = covjax.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4
default_role = "literal"  # `backticks` in a docstring mean code, as in Markdown
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
# Spelt out, the array types fill whole lines. The docstrings give the shapes in words.
autodoc_typehints = "none"
napoleon_attr_annotations = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

# Furo uses the reader's own fonts, and its search works on files that are opened without a server.
html_theme = "furo"
html_title = f"covjax {release}"
html_copy_source = False
html_show_copyright = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """Make the sidebar from index.md: each heading, with the pages in the table below it."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        entries = "".join(f"{title} <{path}>\n" for title, path in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{entries}```\n"


def unlink_other_files(app: Sphinx, page: str, source: list[str]) -> None:
    """A link to a file outside docs/ works in the repository only, so the site keeps its text."""
    folder = Path(app.srcdir, page).parent

    def rewrite(link: re.Match[str]) -> str:
        inside = (folder / link["path"]).resolve().is_relative_to(app.srcdir)
        return link[0] if inside else link["text"]

    source[0] = re.sub(r"\[(?P<text>[^]]+)\]\((?P<path>\.\./[^)]+)\)", rewrite, source[0])


def skip_bare_fields(app: Sphinx, kind: str, name: str, member: object, *_: object) -> bool | None:
    """A named tuple's fields are listed under "Attributes", and have no text of their own."""
    return str(member.__doc__).startswith("Alias for field number") or None


def check_reference(app: Sphinx, environment: BuildEnvironment) -> None:
    """Warn of each public name that no page of the reference describes."""
    described = environment.domains.python_domain.objects
    for name in covjax.__all__:
        if f"covjax.{name}" not in described and not name.startswith("_"):
            logging.getLogger(__name__).warning("Add covjax.%s to docs/reference/.", name)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_sidebar)
    app.connect("source-read", unlink_other_files)
    app.connect("autodoc-skip-member", skip_bare_fields)
    app.connect("env-check-consistency", check_reference)
