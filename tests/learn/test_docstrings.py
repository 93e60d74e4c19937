"""The docstrings of `learn`, `measures` and `stats` are complete, and their examples run."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from bidsapp import learn, measures, stats


def defined_in(package):
    """The public functions and classes of a package's modules."""
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for name, item in vars(importlib.import_module(found.name)).items():
            if not name.startswith("_") and callable(item) and getattr(item, "__module__", None) == found.name:
                yield item


def public_methods(item):
    names = [name for name in vars(item) if not name.startswith("_")] if inspect.isclass(item) else []
    members = [getattr(item, name) for name in names]
    return [member for member in members if inspect.isfunction(member) or inspect.ismethod(member)]


def documented_names(item):
    """The names that head an entry of a numpydoc section, as in `first, second : slice`."""
    headings = re.findall(r"^(\w+(?:, \w+)*) : ", inspect.cleandoc(item.__doc__), flags=re.MULTILINE)
    return {name for heading in headings for name in heading.split(", ")}


def name_of(item):
    return item.__qualname__


ESTIMATOR_API = [getattr(learn, name) for name in learn.__all__]
ARRAY_API = [*defined_in(measures), *defined_in(stats)]
METHODS = [method for item in ARRAY_API for method in public_methods(item)]


@pytest.mark.parametrize("item", [*ESTIMATOR_API, *ARRAY_API, *METHODS], ids=name_of)
def test_every_parameter_is_documented(item):
    assert item.__doc__
    if inspect.isclass(item) and issubclass(item, Exception):
        return
    parameters = set(inspect.signature(item).parameters) - {"self"}
    is_adaptor = item.__module__ == "bidsapp.measures.runs" and len(parameters) == 1
    assert is_adaptor or parameters <= documented_names(item)


@pytest.mark.parametrize("estimator", [item for item in ESTIMATOR_API if inspect.isclass(item)], ids=name_of)
def test_every_exported_attribute_is_documented(estimator):
    assert set(estimator.exported) <= documented_names(estimator)


def test_internal_helpers_say_what_they_do():
    assert [name_of(item) for item in defined_in(learn) if not item.__doc__] == []


@pytest.mark.parametrize("item", [item for item in ESTIMATOR_API if ">>>" in item.__doc__], ids=name_of)
def test_the_examples_run(item):
    examples = doctest.DocTestParser().get_doctest(item.__doc__, {}, name_of(item), None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_the_manuals_examples_run_and_it_names_every_estimator():
    page = Path(__file__).parents[2] / "docs/reference/estimators.md"
    text = page.read_text()
    examples = doctest.DocTestParser().get_doctest(text.replace("\n```", "\n\n```"), {}, page.name, None, 0)
    assert examples.examples
    assert doctest.DocTestRunner().run(examples).failed == 0
    assert [name for name in learn.__all__ if f"`{name}`" not in text] == []
