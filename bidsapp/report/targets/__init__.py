"""How the report presents each kind of question: its figures, its tables and its sentences in the methods.

Any target gets the general `Presentation`. The built-in ones refine it.
"""

from bidsapp.report.targets.classes import ClassPresentation, CutoffPresentation
from bidsapp.report.targets.decline import DeclinePresentation
from bidsapp.report.targets.general import Presentation
from bidsapp.report.targets.number import NumberPresentation
from bidsapp.report.targets.survival import SurvivalPresentation
from bidsapp.targets import Classes, Cutoff, Decline, Number, Target, TimeToEvent

_REFINED: dict[type[Target], type[Presentation]] = {
    Cutoff: CutoffPresentation,
    Classes: ClassPresentation,
    Decline: DeclinePresentation,
    Number: NumberPresentation,
    TimeToEvent: SurvivalPresentation,
}


def presentation_of(target: Target) -> Presentation:
    """Return the presentation of the target's own kind or of the kind that it extends, or else the general one."""
    return next((own for kind, own in _REFINED.items() if isinstance(target, kind)), Presentation)(target)
