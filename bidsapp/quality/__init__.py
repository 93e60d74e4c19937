"""Whether scans can be trusted: each by itself (`judge_scan`), and beside the others (`compare_scans`).

Nothing here sees a label, and nothing here leaves a scan out.
"""

from bidsapp.quality.comparison import Standing, compare_scans
from bidsapp.quality.judgement import Fault, Judgement, Verdict, judge_scan, with_stated_motion

__all__ = ["Fault", "Judgement", "Standing", "Verdict", "compare_scans", "judge_scan", "with_stated_motion"]
