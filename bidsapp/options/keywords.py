"""The options as keywords of the Python calls, checked as the command line checks them and named so in errors."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from bidsapp.errors import InputError, choices_hint
from bidsapp.options.catalogue import OPTIONS
from bidsapp.options.option import Option, assignment
from bidsapp.settings import Resources

_RECIPE_KEYS = {option.keyword: option.recipe_key for option in OPTIONS if option.recipe_key}
COHORT_KEYWORDS = tuple(keyword for keyword, key in _RECIPE_KEYS.items() if key.startswith("cohort."))
ANALYSIS_KEYWORDS = tuple(keyword for keyword in _RECIPE_KEYS if keyword not in COHORT_KEYWORDS)
# Their columns must be looked up when a study is loaded.
COLUMN_KEYWORDS = (
    *("covariates", "match_on", "baseline", "adjust", "subgroups"),
    *("cutoff", "predict", "decline", "time_to", "follow_up", "competing", "train_on"),
)
RESOURCE_KEYWORDS = tuple(field.name for field in fields(Resources))

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")

_QUOTED = r"""(?:'.*?'|".*?"|`.*?`)(?!\w)"""
_WORD = r"""[^\s'"]*[^\s'".,:;)]"""  # without the punctuation that follows it
_ASSIGNMENT = rf"\w+={_WORD}"
# Quoted text is the user's own, or a command. It is matched so that nothing within it is taken for a flag.
_MENTION = re.compile(
    rf"(?<!\w){_QUOTED}|(?<![^ \n(])(?P<flag>--[a-z-]+)(?=[.,:;)]*(?:\s|$))"
    rf"(?: (?!--)(?P<value>{_QUOTED}|{_ASSIGNMENT}(?:(?:,| or) {_ASSIGNMENT})*|{_WORD}))?"
)


def keyword_errors(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Decorate a public Python call, so that an `InputError` that leaves it names keywords in place of flags."""

    @wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Returned:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            error.python_message = with_keywords(error.message, kwargs)
            raise

    return call


def with_keywords(message: str, given: Mapping[str, Any]) -> str:
    """Return a message with each flag that has a keyword spelt as that keyword, as in `cv="loo"`.

    `given` holds the caller's keywords. It tells a value of theirs from the sentence's next word.
    """
    options = {option.flag: option for option in OPTIONS if option.has_keyword}

    def respell(match: re.Match[str]) -> str:
        option = options.get(match["flag"])
        if not option:
            return match[0]
        rest = match[0].removeprefix(option.flag)
        following = message[match.end() :]
        if option.is_switch and not (rest + following).startswith(":"):  # after a colon comes the fault in its value
            return f"{option.keyword}=True{rest}"
        if not _is_value(match["value"], following, option, given.get(option.keyword)):
            return f"`{option.keyword}`{rest}"
        return f"{option.keyword}={_as_literal(match['value'], option)}"

    return _MENTION.sub(respell, message)


def _is_value(word: str | None, following: str, option: Option, given: Any) -> bool:
    """Return whether the word after a flag is its value, and not the next word of the sentence."""
    if word is None or option.choices:
        return word in (option.choices or ())
    is_given = word in map(str, given if _is_collection(given) else [given])
    ends_clause = not following or following.startswith((".", ":", ", or "))
    return is_given or ends_clause or not re.fullmatch("[a-z]+", word)


def _as_literal(value: str, option: Option) -> str:
    """Return a value, or each of some alternatives, as it is typed in Python."""
    if value[0] in "'\"" or (option.parse is not str and re.fullmatch(r"[\d.]+", value)):
        return value
    return '"' + re.sub(", | or ", r'"\g<0>"', value) + '"'


def flag_of(keyword: str) -> str:
    """Return the flag of the option that has this keyword, for a message."""
    return next(option.flag for option in OPTIONS if option.keyword == keyword)


def check_keywords(function_name: str, keywords: Iterable[str], allowed: tuple[str, ...]) -> None:
    """Raise a TypeError for a keyword that a function does not take, and suggest the one that was probably meant."""
    for keyword in keywords:
        if keyword not in allowed:
            raise TypeError(
                f"{function_name}() got an unexpected keyword argument '{keyword}'. {choices_hint(keyword, allowed)}"
            )


def recipe_overrides(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parts of a recipe that some options replace.

    Parameters
    ----------
    keywords : mapping
        The values are keyed by `Option.keyword`. None means not given, and keywords outside the recipe are ignored.
        An option with many values takes one value or a sequence, and `columns` and `block` also a dict.

    Returns
    -------
    dict
        It is nested as the recipe is, and always has the sections "cohort" and "validation".

    Raises
    ------
    InputError
        If the command line would refuse a value.

    Examples
    --------
    >>> recipe_overrides({"contrast": "AD:CN", "folds": 5})
    {'cohort': {}, 'validation': {'folds': 5}, 'contrasts': ['AD:CN']}
    """
    overrides: dict[str, Any] = {"cohort": {}, "validation": {}}
    for option in OPTIONS:
        value = keywords.get(option.keyword)
        if option.recipe_key and value is not None:
            section, _, key = option.recipe_key.rpartition(".")
            table = overrides.setdefault(section, {}) if section else overrides
            table[key] = _checked(option, value)
    return overrides


def resources_of(keywords: Mapping[str, Any]) -> Resources:
    """Return the cores, memory and cluster that the keywords ask for. None means not given, and others are ignored."""
    values = {
        option.keyword: _checked(option, keywords[option.keyword])
        for option in OPTIONS
        if option.keyword in RESOURCE_KEYWORDS and keywords.get(option.keyword) is not None
    }
    return Resources(**values)


def _checked(option: Option, value: Any) -> Any:
    try:
        values = _as_list(option, value) if option.many else [value]
        parsed = [_parsed(option, item) for item in values]
        checked = parsed if option.many else parsed[0]
        return option.to_recipe(checked) if option.to_recipe else checked
    except ArgumentTypeError as error:
        raise InputError(f"{option.flag}: {error}") from None


def _as_list(option: Option, value: Any) -> list[Any]:
    if isinstance(value, Mapping) and option.parse is assignment:
        return [f"{name}={_joined(columns)}" for name, columns in value.items()]
    if isinstance(value, Mapping):
        raise ArgumentTypeError("give one value or a list, not a dict")
    return list(value) if _is_collection(value) else [value]


def _joined(columns: Any) -> str:
    """Return a list of columns as one pattern, in which [,] stands for a comma within a name."""
    if not _is_collection(columns):
        return str(columns)
    return ",".join(str(column).replace(",", "[,]") for column in columns)


def _parsed(option: Option, value: Any) -> Any:
    """Check one value by way of its text, so that Python and the command line admit the same."""
    if value is None or _is_collection(value):
        raise ArgumentTypeError(f"{value!r} is not a single value")
    if option.is_switch:
        if value not in (True, False):
            raise ArgumentTypeError(f"{value!r} is neither True nor False")
        return bool(value)
    text = str(value)
    if option.choices and text not in option.choices:
        raise ArgumentTypeError(f"'{text}' is not one of the choices. {choices_hint(text, option.choices)}")
    return option.parse(text)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
