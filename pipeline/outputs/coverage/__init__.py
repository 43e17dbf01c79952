"""Which publishers the answers cite, which names they mention, and how that moves: as text or as a page."""

from pipeline.outputs.coverage.figures import Coverage
from pipeline.outputs.coverage.measuring import measure
from pipeline.outputs.coverage.report import write_report
from pipeline.outputs.coverage.terminal import summary_text

__all__ = ["Coverage", "measure", "summary_text", "write_report"]
