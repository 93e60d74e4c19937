"""Any estimator with its settings, as one line of text that is the same in every session."""

import hashlib
import inspect
import sys
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_MOST_LISTED = 12
_DIGEST_LENGTH = 8


def described(value: Any, within: tuple[int, ...] = ()) -> str:
    """Return the value much as Python would write it, without the parameters that have their defaults.

    A digest stands for what is too long to write, or is the user's own code. `within` identifies the values that hold
    this one, so that a circle ends.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> described(SVC(C=10, kernel="rbf"))
    'SVC(C=10)'
    """
    if id(value) in within:
        return "..."
    text_of = partial(described, within=(*within, id(value)))

    def call(name: str, arguments: Any, keywords: Mapping[str, Any]) -> str:
        written = [*map(text_of, arguments), *(f"{key}={text_of(item)}" for key, item in keywords.items())]
        return f"{name}({', '.join(written)})"

    if isinstance(value, np.ndarray | np.generic):
        return text_of(value.tolist())
    if isinstance(value, Mapping):
        return _listed([f"{text_of(key)}: {text_of(item)}" for key, item in value.items()], "{}")
    if isinstance(value, list | tuple):
        return _listed(list(map(text_of, value)), "[]" if isinstance(value, list) else "()")
    if isinstance(value, set | frozenset):
        return _listed(sorted(map(text_of, value)), "{}")
    if isinstance(value, partial):
        return call("partial", [value.func, *value.args], value.keywords)
    if isinstance(value, CodeType):
        return _digest(value.co_code.hex(), *value.co_names, *map(text_of, value.co_consts))
    if isinstance(value, FunctionType) and library_of(value) is None:
        used = inspect.getclosurevars(value)
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, used.nonlocals, used.globals
        return f"<{value.__name__.strip('<>')} {_digest(*map(text_of, parts))}>"
    if inspect.isclass(value) or inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        return value.__name__
    if hasattr(value, "get_params"):
        return call(type(value).__name__, [], _changed_parameters(value))
    if hasattr(value, "rvs") and hasattr(value, "dist"):  # one of SciPy's distributions, in a random search
        return call(value.dist.name, value.args, value.kwds)
    text = repr(value)
    if isinstance(value, str):
        return text
    if hasattr(value, "shape"):  # a table, which may hold people's data
        return f"<{type(value).__name__} {_digest(text)}>"
    if " at 0x" in text:
        return f"<{type(value).__name__} {_digest(text_of(getattr(value, '__dict__', None)))}>"
    return " ".join(text.split())


def library_of(value: Any) -> ModuleType | None:
    """Return the package that defines a function, a class or an instance, if it has a version."""
    package = sys.modules.get((getattr(value, "__module__", None) or "").partition(".")[0])
    return package if hasattr(package, "__version__") and package is not sys.modules.get("__main__") else None


def _changed_parameters(estimator: Any) -> dict[str, Any]:
    defaults = {name: known.default for name, known in inspect.signature(type(estimator).__init__).parameters.items()}

    def is_default(name: str, value: Any) -> bool:
        default = defaults.get(name)
        return value is default or (type(value) is type(default) and repr(value) == repr(default))

    return {name: value for name, value in estimator.get_params(deep=False).items() if not is_default(name, value)}


def _listed(items: list[str], brackets: str) -> str:
    if len(items) > _MOST_LISTED:
        items = [items[0], f"<{len(items) - 2} more {_digest(*items)}>", items[-1]]
    return brackets[0] + ", ".join(items) + brackets[1]


def _digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:_DIGEST_LENGTH]
