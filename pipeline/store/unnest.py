"""Spreads answers' searches, sources and citations into the rows of `queries`, `chunks` and `supports`.

They are held nested, a row for each answer, and Arrow spreads a whole row group at once.
"""

import pyarrow as pa

from pipeline.store.parquet import schema

_SUPPORTS = schema("supports")
_CITATION = [*list(_SUPPORTS)[-4:], pa.field("indices", pa.list_(_SUPPORTS.field("chunk_index").type))]
NESTED = pa.struct(
    {
        "answer_id": pa.string(),
        "queries": pa.list_(pa.string()),
        "chunks": pa.list_(pa.struct(list(schema("chunks"))[2:])),
        "citations": pa.list_(pa.struct(_CITATION)),
    }
)


def unnest(answers: pa.StructArray) -> dict[str, list[pa.Array]]:
    """Each table's columns after `run_id`."""
    ids, queries, chunks, citations = answers.flatten()
    *claim, indices = citations.flatten().flatten()
    claims = indices.value_parent_indices()
    answer_id, support_index, *claim = (column.take(claims) for column in (*_numbered(ids, citations), *claim))
    return {
        "queries": [*_numbered(ids, queries), queries.flatten()],
        "chunks": [ids.take(chunks.value_parent_indices()), *chunks.flatten().flatten()],
        "supports": [answer_id, support_index, indices.flatten(), *claim],
    }


def _numbered(ids: pa.StringArray, lists: pa.ListArray) -> tuple[pa.Array, pa.Array]:
    """For each element of the lists, its answer's id and its index in that answer's list."""
    import pyarrow.compute as pc

    parents = lists.value_parent_indices()
    return ids.take(parents), pc.subtract(pa.arange(0, len(parents)), lists.offsets.take(parents)).cast(pa.int32())
