"""From a recipe's tree of diagnoses to a tree of a contrast's class codes."""

from collections.abc import Mapping
from typing import Any

from bidsapp.clinical.diagnoses import standard_diagnosis
from bidsapp.errors import InputError, listing
from bidsapp.targets.contrasts import names_in

_NO_CLASS = -1


def tree_of_codes(tree: Any, labels_of: Mapping[str, frozenset[str]]) -> Any:
    """Each class takes the first leaf that names it or one of its labels; MCI takes the place of its stages.

    Two classes need no tree, and get None.
    """
    if len(labels_of) == 2:
        return None
    unplaced = {
        code: {_key(label) for label in (*names_in(name), *labels)}
        for code, (name, labels) in enumerate(labels_of.items())
    }

    def place(branch: Any) -> Any:
        if isinstance(branch, list):
            if len(branch) != 2:
                raise InputError(f"Each node of the recipe's tree needs two branches, unlike {branch}.")
            return [place(part) for part in branch]
        leaf = _key(str(branch))
        wanted = (leaf, "MCI") if leaf in ("EMCI", "LMCI") else (leaf,)
        code = next((code for name in wanted for code, labels in unplaced.items() if name in labels), _NO_CLASS)
        unplaced.pop(code, None)
        return code

    placed = place(tree)
    if unplaced:
        missing = listing(list(labels_of)[code] for code in unplaced)
        raise InputError(f"The recipe's tree {tree} has no place for {missing}. Copy the recipe and edit its tree.")
    return placed


def _key(label: str) -> str:
    return standard_diagnosis(label) or label.casefold()
