"""Which columns of a user's table are volumes or areas, and so grow with the head."""

import re
from collections.abc import Mapping

import pandas as pd

from bidsapp.clinical.column_roles import words_of
from bidsapp.clinical.dictionary import SIZE, Column
from bidsapp.clinical.tables import column_key

_SIZES = {"volume", "volumes", "vol", "vols", "area", "areas", "surfarea", "surfavg", "grayvol", "aseg", "mm3"}
_OTHER_MEASURES = {
    *("thickness", "thick", "thickavg", "thk", "curv", "meancurv", "curvature", "foldind", "intensity"),
    *("suvr", "suv", "pet", "fdg", "pib", "av45", "centiloid", "cbf", "fa", "md", "adc", "alff", "reho"),
    *("ratio", "fraction", "percent", "pct", "norm", "normalised", "normalized", "adj", "adjusted", "z", "zscore"),
}
# FreeSurfer's names, ADNIMERGE's, and ENIGMA's short ones such as Lhippo, as `column_key` spells them.
_STRUCTURE = re.compile(
    r"hippocamp|amygdala|thalam|caudate|putamen|pallidum|accumbens|ventricle|latvent|ventraldc|cerebell|brainstem"
    r"|choroidplexus|whitematter|hypointensities|wholebrain|entorhinal|fusiform|midtemp"
    r"|^([lr](hippo|amyg|thal|caud|put|pal|accumb)|cc(mid)?(anterior|posterior|central)|(left|right)vessel|opticchiasm)$"
)
# Beside a structure's name, any other word than these may say what was measured in it, as T2 does.
_ANATOMICAL = re.compile(
    r"left|right|[lr]h?|bilat(eral)?|total|whole|mean|avg|sum|lateral|medial|inf(erior)?|sup(erior)?|anterior|posterior"
    r"|central|mid|head|body|tail|proper|cortex|gyrus|brain|stem|white|gr[ae]y|matter|[gw]m|cerebral|non|cc|choroid"
    r"|plexus|ventral|dc|lat|vent|optic|chiasm|vessel|third|fourth|bl|\d+(rd|th)?"
)
_SIZE_UNITS = re.compile(rf"[mc]m[23]|ml|cc|l|ul|μl|voxels?|(cubic|square)(milli|centi)met(re|er)s?|{column_key(SIZE)}")
_HINT = re.compile("vol|area|surf|aseg|mm3")
_LEAST_MM3 = 20  # a thickness or an uptake ratio is far smaller
_LEAST_MM3_IN_DOUBT = 2000  # and so is a relaxation time in ms, or a blood flow


def is_size(units: str) -> bool:
    """Tell whether these are units of volume or area."""
    return bool(_SIZE_UNITS.fullmatch(column_key(units))) and "/" not in units


def volume_columns(block: str, values: pd.DataFrame, entries: Mapping[str, Column]) -> list[str]:
    """Return the columns that hold volumes or areas: by their units, or else by their names or the block's."""
    block_words = _words(block)
    block_is_other = bool(block_words & _OTHER_MEASURES)
    block_is_sizes = bool(block_words & _SIZES)

    def is_volume(column: str) -> bool:
        units = entries[column].units if column in entries else ""
        if units:
            return is_size(units)
        key = column_key(column)
        is_structure = _STRUCTURE.search(key)
        if not (block_is_sizes or is_structure or _HINT.search(key)):
            return False
        words = _words(column)
        # Negative values are z-scores or residuals, which someone has corrected already.
        if words & _OTHER_MEASURES or "%" in column or (values[column] < 0).any():
            return False
        if words & _SIZES or (block_is_sizes and not block_is_other):
            return True
        visit = entries[column].visit if column in entries else ""
        others = (word for word in words_of(column.replace(visit, "")).split() if not _STRUCTURE.search(word))
        least = _LEAST_MM3 if all(map(_ANATOMICAL.fullmatch, others)) else _LEAST_MM3_IN_DOUBT
        return bool(is_structure) and not block_is_other and values[column].median() >= least

    return [column for column in values.columns[values.notna().any()].tolist() if is_volume(column)]


def _words(name: str) -> set[str]:
    """Split at punctuation, and also where a capital begins a word."""
    return {*words_of(name).split(), *words_of(name.casefold()).split()}
