"""What a recipe or the command line says about the cohort."""

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from bidsapp.settings import Sessions


class CohortPlan(BaseModel):
    """An empty choice means everything."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    participants: list[str] = []
    session_labels: list[str] = []
    task: str | None = None
    space: str | None = None
    denoise: str | None = None
    clinical: list[str] = []
    columns: dict[str, str] = {}
    dictionary: str | None = None  # the path of a table
    blocks: dict[str, str] = {}  # each one's patterns for columns, joined by commas
    label_column: str | None = None
    include: list[str] = []
    exclude: str | None = None  # the path of a table
    sessions: Sessions = "first"
    visit_window: NonNegativeFloat = 180.0  # days between a scan and the clinical visit that describes it
