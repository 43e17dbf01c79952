"""Which publishers the answers rest on, and how that moves: measured from the views, shown as text or as a page."""

from pipeline.coverage.figures import Coverage
from pipeline.coverage.measuring import measure
from pipeline.coverage.report import write_report
from pipeline.coverage.terminal import summary_text

__all__ = ["Coverage", "measure", "summary_text", "write_report"]
