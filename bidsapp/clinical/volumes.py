"""Which columns of a user's table are volumes or areas, and so grow with the head."""

import re

import pandas as pd

from bidsapp.clinical.tables import column_key

_SIZES = {"volume", "volumes", "vol", "vols", "area", "areas", "surfarea", "surfavg", "grayvol", "aseg", "mm3"}
_OTHER_MEASURES = {
    *("thickness", "thick", "thickavg", "thk", "curv", "meancurv", "curvature", "foldind", "intensity"),
    *("suvr", "suv", "pet", "fdg", "pib", "av45", "centiloid", "cbf", "fa", "md", "adc", "alff", "reho"),
    *("ratio", "fraction", "percent", "pct", "norm", "normalised", "normalized", "adj", "adjusted", "z", "zscore"),
}
# FreeSurfer's names, ADNIMERGE's, and ENIGMA's short ones such as Lhippo, as `column_key` spells them.
_STRUCTURE = re.compile(
    r".*(hippocamp|amygdala|thalam|caudate|putamen|pallidum|accumbens|ventricle|latvent|ventraldc|cerebell|brainstem"
    r"|choroidplexus|whitematter|hypointensities|wholebrain|entorhinal|fusiform|midtemp).*"
    r"|[lr](hippo|amyg|thal|caud|put|pal|accumb)|cc(mid)?(anterior|posterior|central)|(left|right)vessel|opticchiasm"
)
_LEAST_MM3 = 20  # a thickness or an uptake ratio is far smaller


def volume_columns(block: str, values: pd.DataFrame) -> list[str]:
    """The columns that hold volumes or areas, by their own names or by the block's."""
    block_words = _words(block)
    block_is_other = bool(block_words & _OTHER_MEASURES)

    def is_volume(column: str) -> bool:
        words = _words(column)
        # Negative values are z-scores or residuals, which someone has corrected already.
        if words & _OTHER_MEASURES or (values[column] < 0).any():
            return False
        if words & _SIZES:
            return True
        if block_is_other:
            return False
        if block_words & _SIZES:
            return True
        return bool(_STRUCTURE.fullmatch(column_key(column))) and values[column].median() >= _LEAST_MM3

    return [column for column in values.dropna(axis=1, how="all") if is_volume(column)]


def _words(name: str) -> set[str]:
    """Split at punctuation, and also where a capital begins a word."""
    split_at_capitals = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[a-z0-9]+", f"{name} {split_at_capitals}".casefold()))
