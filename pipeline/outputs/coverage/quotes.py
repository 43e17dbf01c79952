"""The questions and claims behind each listed name and publisher. Only the answers that are quoted are read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from pipeline.core.records import Citation
from pipeline.core.text import one_line
from pipeline.grounding.claims import Claim, chunks_of, split_claims
from pipeline.grounding.context import points_back
from pipeline.grounding.markup import CITATION, without_marks
from pipeline.outputs.citing import web_address
from pipeline.outputs.coverage.figures import Backing, Link, Quote, Some, Subject
from pipeline.outputs.coverage.working import Working
from pipeline.outputs.digest.suggestions import chips

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MOST_QUESTIONS = 6
MOST_QUOTES = 3
_MOST_LINKS = 3
_MOST_SUGGESTIONS = 5
_LONGEST_QUOTE = 500
# No real link is this long, and cutting one would make it lead somewhere else.
_LONGEST_LINK = 2000
_LINE = re.compile(r"[^\s#>*+|-].*")

# Questions that the newest runs no longer touch are chosen last, however often they once did. Where several models
# could be quoted, each question starts from another one.
_QUESTIONS = f"""
WITH counts AS (
    SELECT subject, q, count(*) AS hits,
        max((day, (engine + q) % $models, item_id, item)) AS newest
    FROM hits SEMI JOIN listed USING (subject) JOIN asked USING (item) WHERE hit GROUP BY ALL
),
chosen AS (
    SELECT *, count(*) OVER (PARTITION BY subject) AS total,
        row_number() OVER (PARTITION BY subject ORDER BY newest[1] DESC, hits DESC, q) AS place
    FROM counts QUALIFY place <= {MOST_QUESTIONS}
)
SELECT subject, total, run_id, item_id, question, hits, n, day, engine
FROM chosen
JOIN asked ON item = newest[4]
JOIN questions ON questions.q = chosen.q
JOIN (SELECT q, count(*) AS n FROM asked WHERE answered GROUP BY q) AS sizes ON sizes.q = chosen.q
ORDER BY hits DESC, chosen.q
"""


class _Claim(NamedTuple):
    text: str
    context: list[str]
    links: list[Link]


class _Item:
    """The claims of an item's answer, or of all its candidates."""

    def __init__(self) -> None:
        self.claims: list[_Claim] = []
        self.lines: list[_Claim] = []
        """The headings and lead-ins between the claims."""
        self.suggestions: list[tuple[str, str]] = []

    def add(self, answer: str, citations: Sequence[Citation], links: Mapping[int | None, Link]) -> None:
        def linked(indices: Sequence[int | None]) -> list[Link]:
            return [links[index] for index in indices if index in links]

        claims = split_claims(answer, [(start, end) for start, end, *_ in citations if start is not None and end])
        texts = {claim.text for claim in claims}
        for claim, indices in zip(claims, chunks_of(claims, citations), strict=True):
            # An earlier sentence has sources of its own, so it is kept only where the claim cannot be read without it.
            context = [line for line in claim.context.splitlines() if line not in texts or points_back(claim.text)]
            self.claims.append(_Claim(claim.text, context, linked(indices)))
        # A citation that has no place in the answer brings its own text.
        self.claims += [_Claim(text, [], linked(ids)) for start, _, text, _, ids in citations if start is None and text]
        edges = [0, *(edge for claim in claims for edge in (claim.start, claim.end)), len(answer)]
        lines = [
            Claim(*found.span(), found[0], "")
            for start, end in zip(edges[::2], edges[1::2], strict=True)
            for found in _LINE.finditer(answer, start, end)
        ]
        for line, indices in zip(lines, chunks_of(lines, citations), strict=True):
            self.lines.append(_Claim(line.text, [], linked(indices)))


def read_questions(working: Working, listed: Mapping[int, Subject]) -> None:
    chosen = working.rows(_QUESTIONS, models=len(working.job.models))
    items = _read_items(working, {(run_id, item_id) for _, _, run_id, item_id, *_ in chosen})
    texts = {
        text for item in items.values() for claim in item.claims + item.lines for text in (claim.text, *claim.context)
    }
    names = dict(
        working.rows(
            "SELECT text, names_in($job, text) FROM unnest($texts::VARCHAR[]) AS t(text)",
            job=working.job.name,
            texts=list(texts) if working.job.names.rows else [],
        )
    )
    for number, total, run_id, item_id, question, hits, answered, day, engine in chosen:
        subject, item = listed[number], items[run_id, item_id]
        if subject.kind == "publisher":
            claims = [claim for claim in item.claims if any(link.domain == subject.name for link in claim.links)]
        else:
            # A name may stand only in a heading, and then the claims under that heading are about it.
            claims = [claim for claim in item.claims if subject.name in names[claim.text]]
            claims = claims or [
                claim._replace(context=lines)
                for claim in item.claims
                if (lines := [line for line in claim.context if subject.name in names[line]])
            ]
            claims = claims or [line for line in item.lines if subject.name in names[line.text]]
        quotes = Some(list(_quotes(claims[:MOST_QUOTES], subject)), len(claims))
        subject.questions.total = total
        subject.questions.rows.append(Backing(question, hits, answered, day, engine, quotes, item.suggestions))


def _read_items(working: Working, wanted: set[tuple[str, str]]) -> dict[tuple[str, str], _Item]:
    # Naming the runs lets DuckDB pass over the files of all the others.
    runs = sorted({run_id for run_id, _ in wanted})
    answers = working.rows(
        """SELECT run_id, item_id, answer_id, answer, search_suggestions FROM answers
        WHERE run_id IN $runs::VARCHAR[] AND listed AND answer <> '' AND run_id || ' ' || item_id IN $items::VARCHAR[]
        ORDER BY candidate_index""",
        runs=runs,
        items=[" ".join(key) for key in wanted],
    )
    these = "WHERE run_id IN $runs::VARCHAR[] AND answer_id IN $answers::VARCHAR[]"
    keys = {"runs": runs, "answers": [answer_id for _, _, answer_id, *_ in answers]}
    links: dict[str, dict[int | None, Link]] = defaultdict(dict)
    for answer_id, index, domain, title, url, uri, published_on in working.rows(
        f"SELECT answer_id, chunk_index, domain, title, url, uri, published_on FROM chunks {these} AND cited", **keys
    ):
        links[answer_id][index] = Link(domain, title, _short(web_address(url) or web_address(uri)), published_on)
    citations: dict[str, list[Citation]] = defaultdict(list)
    for answer_id, start, end, text, indices in working.rows(
        f"""SELECT answer_id, start_char, end_char, text, list(chunk_index ORDER BY chunk_index) FROM supports {these}
        GROUP BY answer_id, support_index, start_char, end_char, text ORDER BY support_index""",
        **keys,
    ):
        citations[answer_id].append((start, end, text, "", indices))

    items: dict[tuple[str, str], _Item] = defaultdict(_Item)
    for run_id, item_id, answer_id, answer, suggestions in answers:
        item = items[run_id, item_id]
        item.add(answer, citations[answer_id], links[answer_id])
        found = [(one_line(text, 100), href) for text, href in chips(suggestions) if _short(href)]
        item.suggestions = item.suggestions or found[:_MOST_SUGGESTIONS]
    return items


def _short(href: str | None) -> str | None:
    return href if href and len(href) <= _LONGEST_LINK else None


def _quotes(claims: Sequence[_Claim], subject: Subject) -> Iterator[Quote]:
    """Each claim has the nearest line that it depends on, unless that is shown above. A page is linked only once."""
    shown = set()
    for claim in claims:
        links = list({link.href or id(link): link for link in claim.links}.values())
        links.sort(key=lambda link: link.domain != subject.name)
        text, context = _readable(claim.text), _readable("".join(claim.context[-1:]))
        yield Quote(text, "" if context in shown else context, Some(links[:_MOST_LINKS], len(links)))
        shown |= {text, context}


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False})


def _readable(markdown: str) -> str:
    """The words without Markdown or citation markers. Unlike `plain`, it leaves punctuation as it was written."""
    # CommonMark does not see bold that touches Chinese punctuation, so those marks are removed first.
    text = re.sub(rf" ?(?:{CITATION})|\*\*", "", without_marks(markdown[: 20 * _LONGEST_QUOTE])).strip("| \n")
    if re.search(r"[*_`\[\\&<]", text):
        tokens = _markdown().parseInline(text)[0].children or []
        text = "".join(" " if token.type.endswith("break") else token.content for token in tokens)
    return one_line(text, _LONGEST_QUOTE)
