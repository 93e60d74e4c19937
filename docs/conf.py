"""Settings for Sphinx, which builds the manual as a site: `make manual`."""

import re

from bidsapp import __version__

project = "alzlearn"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
default_role = "literal"  # docstrings mark code with single backticks
autodoc_typehints = "none"  # docstrings give the types in words
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]


def skip_inner_workings(app, what, name, member, skip, options):
    """Show an estimator by its own docstring. Its methods are scikit-learn's, or serve our fitting."""
    return True if what == "class" and app.env.docname == "reference/estimators" else None


def keep_trailing_underscores(app, what, name, thing, options, lines):
    """Keep a fitted attribute's name, such as coef_, from being read as a link."""
    lines[:] = [re.sub(r"(?<![`\w\\])(\w*[a-z0-9])_(?![\w`])", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", keep_trailing_underscores)
    app.connect("autodoc-skip-member", skip_inner_workings)
