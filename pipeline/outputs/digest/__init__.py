"""The digest: a run as a page to read, in which every claim leads to its sources and model text is only ever text."""

from pipeline.outputs.digest.delivery import Delivery, check_delivery, send_digest
from pipeline.outputs.digest.folder import remove_pages, write_digest

__all__ = ["Delivery", "check_delivery", "remove_pages", "send_digest", "write_digest"]
