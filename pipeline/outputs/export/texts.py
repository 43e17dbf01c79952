"""Passes a column of text from Python back to Arrow."""

from array import array
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def rewritten(column: Any, texts: Iterable[str | None]) -> Any:
    """These texts in place of the column's own. What was NULL stays NULL.

    `pyarrow.array` would import pandas wherever it is installed, which adds a tenth to a long export's time.
    """
    encoded = [text.encode() if text else b"" for text in texts]
    offsets = array("i", accumulate(map(len, encoded), initial=0))
    strings = pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return pc.if_else(pc.is_valid(column), strings, column)
