"""One answer: citations, markers and folds never change or lose its text."""

import html
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pipeline.core.records import Candidate
from pipeline.grounding.claims import split_claims
from pipeline.grounding.markers import infer, page_key
from pipeline.grounding.rows import link
from pipeline.outputs.citing import web_address
from pipeline.outputs.digest.answer import compose
from pipeline.outputs.digest.blocks import ADDRESS, CODE, Aside, Claim, leaves, parse
from pipeline.outputs.digest.markup import HtmlWriter, MarkdownWriter, TextWriter, escape_markdown
from pipeline.providers import provider
from tests.support import support_rows

SEEN = Aside("earlier", "first seen 2026-03-01")
URLS = [f"https://{name}.example/story" for name in "abc"]
CHUNKS = [(i, "web", url, url, f"Story {i}", url[8:17], True, None) for i, url in enumerate(URLS)]
VIEWER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def body_of(text, cited=(), repeats=None):
    """`cited` pairs a part of the text with a chunk index. A claim that holds one of `repeats` is a repeat."""
    supports = [(0, i, text.index(part), text.index(part) + len(part), part, "exact") for part, i in cited]
    claims = [
        Claim(each.start, each.end, SEEN if any(part in each.text for part in repeats) else None, each.context)
        for each in (split_claims(text, []) if repeats else ())
    ]
    return compose(text, CHUNKS, supports, claims)


def written(body, side="new", writer=HtmlWriter):
    return str(writer(body.sources).write(getattr(body, side).blocks))


def short(body, side="new"):
    """The HTML with bare tags, and citations as [n]."""
    bare = re.sub(r"</?(?:sup|wbr|div|span)[^>]*>|\n", "", written(body, side))
    return re.sub(r"<(\w+) [^>]*>", r"<\1>", re.sub(r"<a[^>]*>(\[\d+\])</a>", r"\1", bare))


def letters(markup):
    return "".join(html.unescape(re.sub(r'<sup class="cite">.*?</sup>|<[^>]*>', "", markup)).split())


@pytest.mark.parametrize(
    ("text", "cited", "expected"),
    [
        ("Rates **rose**. Then fell.", [("Rates **rose", 0)], "<p>Rates <strong>rose</strong>.[1] Then fell.</p>"),
        ("**One two** three", [("**One", 0)], "<p><strong>One</strong>[1]<strong> two</strong> three</p>"),
        ("- 1 a\n- 1 a b\n", [("- 1 a\n", 1)], "<ul><li><p>1 a[2]</p></li><li><p>1 a b</p></li></ul>"),
        ("Run `a b` now", [("Run `a", 0)], "<p>Run <code>a b</code>[1] now</p>"),
        ("```\nx = 1\n```", [("x =", 0)], "<pre><code>x = 1</code>[1]</pre>"),
        (f"See [the *full* text]({URLS[0]}) too", [("See [the", 1)], "</em></a><a> text</a>[2] too</p>"),
        ("|a|b|\n|-|-|\n|x\\|y z|w|", [("x\\|y", 0), ("z|w|", 1)], "<td>x|y[1] z</td><td>w[2]</td>"),
        ("|a|\n|-|\n|x|lost|", [("lost", 0)], "<td>x|lost[1]</td>"),
        ("A. B. C.", [("A. B.", 0), ("B. C.", 1), ("C.", 0), ("B.", 0)], "<p>A. B.[1] C.[1][2]</p>"),
        ("A &amp; B\r\n> C 😀 D", [("A &amp;", 0), ("C 😀", 1)], "A &amp;[1] B</p><blockquote><p>C 😀[2] D</p>"),
        ("**央行：**维持利率。其后", [("维持利率", 0)], "<p><strong>央行：</strong>维持利率。[1]其后</p>"),
        ("It rose 3.5 points", [("It rose 3.5", 0)], "<p>It rose 3.5[1] points</p>"),
        ("Said so [2].", [("Said so", 0)], "<p>Said so[1] [2].</p>"),
        ("[Update]: cancelled", [], "<p>[Update]: cancelled</p>"),
    ],
)
def test_a_citation_ends_its_claim_and_breaks_nothing(text, cited, expected):
    assert expected in short(body_of(text, cited))


def test_only_a_source_is_ever_a_link():
    text = f"[a](https://evil.example/x) [b](javascript:x) ![c](https://evil.example/i) <b>d</b> [e]({URLS[1]}?utm_x=1)"
    body = body_of(text + " <https://evil.example/y> www.evil.example")
    assert re.findall(r'href="([^"]*)"', written(body)) == [URLS[1]]
    assert "a (https://evil.example/x) b c (https://evil.example/i) &lt;b&gt;d" in written(body)
    markdown = written(body, writer=MarkdownWriter)
    assert re.findall(r"https?://[\w./]+|www\.|<", markdown) == [URLS[1]]


def test_sources_are_sorted_by_what_they_back():
    chunks = [*CHUNKS[:2], (2, "web", "javascript:alert(1)", None, "Bad", None, False, None)]
    body = compose("A.", chunks, [(0, 0, 0, 2, "A.", "exact"), (1, 1, None, None, "B", "unplaced")])
    assert [[s.number for s in group] for group in (body.new.sources, body.unplaced, body.uncited)] == [[1], [2], [3]]
    assert body.uncited[0].href is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"It rose. ([a.example]({URLS[0]}?utm_source=openai)) It fell.", "It rose.[1] It fell."),
        (f"It rose ([a.example]({URLS[0]}), [B News]({URLS[1]})).", "It rose.[1][2]"),
        (f"It rose (Source: [A]({URLS[0]})).", "It rose.[1]"),
        ("It **rose**.[1][3] It fell [2].", "It <strong>rose</strong>.[1][3] It fell.[2]"),
        ("It rose[1, 2], and `x[1]` fell[3].", "It rose,[1][2] and <code>x[1]</code> fell.[3]"),
        ("It rose.[1][9]", "It rose.[1][9]"),
        (f"Acme published [its report]({URLS[0]}).", "Acme published its report"),
        (f"According to [a.example]({URLS[0]}), it rose.", "According to <a>a.example</a>, it rose."),
    ],
)
def test_a_providers_marker_becomes_our_citation_once(text, expected):
    citations = infer(text, {page_key(url): i for i, url in enumerate(URLS)}, numbered=len(URLS))
    reply = link(Candidate(text), [("web", url, None, None, None) for url in URLS], citations)
    body = compose(text, reply.chunks, support_rows(reply))
    assert short(body).startswith(f"<p>{expected}")
    assert max(Counter(re.findall(r'href="([^"]*)"', written(body))).values()) == 1


@pytest.mark.parametrize(
    ("text", "new", "old"),
    [
        (
            "Acme Co sold OLD mills. Borg Ltd hired staff.",
            "<p>Borg Ltd hired staff.</p>",
            "<p>Acme Co sold OLD mills.</p>",
        ),
        (
            "**Acme Co sold OLD mills. Borg Ltd hired staff.**",
            "<p><strong>Borg Ltd hired staff.</strong></p>",
            "mills.</strong>",
        ),
        (
            "- **Firms:** Acme Co sold OLD mills. Borg Ltd hired staff.",
            "<strong>Firms:</strong> Borg Ltd hired",
            "Acme Co sold",
        ),
        ("# A\n- Acme Co sold OLD mills.\n# B\n- Borg Ltd hired staff.", "<h4>B</h4><ul>", "<h4>A</h4><ul>"),
        ("|Firm|Price|\n|-|-|\n|OLD|1|\n|Borg|2|", "</th></tr><tr><td>Borg</td><td>2</td></tr></table>", "<th>Firm"),
        ("Acme Co sold OLD mills.\n\n```\nnew code\n```", "<pre>", "Acme Co sold"),
        ("Acme Co sold OLD mills.\n\n## Borg fails", "<h4>Borg fails</h4>", "Acme Co sold"),
    ],
)
def test_repeats_fold_and_keep_their_structure(text, new, old):
    body = body_of(text, repeats=["OLD"])
    assert new in short(body) and "OLD" not in short(body) and "<h4>A" not in short(body)
    assert old in short(body, "old") and "Borg" not in short(body, "old")
    assert len(body.folded) == 1


@pytest.mark.parametrize(
    "text", ["Acme Co sold OLD mills. It also hired staff.", "- Acme Co sold OLD mills.\n  - Borg won."]
)
def test_a_repeat_that_new_text_depends_on_stays_in_place(text):
    body = body_of(text, repeats=["OLD"])
    assert 'class="seen" title="first seen 2026-03-01">Acme Co sold OLD mills.' in written(body)
    assert not body.old.blocks


def test_an_answer_of_repeats_shows_nothing_and_a_divided_span_is_cited_on_both_sides():
    assert not body_of("Today's news:\n\n### Firms\n- Acme Co sold OLD mills.\n\n---", repeats=["OLD"]).new.blocks
    text = "Borg Ltd hired staff. Acme Co sold OLD mills."
    body = body_of(text, [(text, 0), ("Acme Co sold OLD mills.", 1)], ["OLD"])
    assert (short(body), short(body, "old")) == (
        "<p>Borg Ltd hired staff.[1]</p>",
        "<p>Acme Co sold OLD mills.[1][2]</p>",
    )


def test_saying_that_nothing_is_new_is_no_news():
    assert [len(body_of(text, repeats=["OLD"]).news) for text in ("Nothing new.", "Rates rose.")] == [0, 1]
    for text in ("**Nothing new** in this period.", "Nothing new since 2026-03-01.", "暂无新消息。", "Nichts Neues"):
        assert body_of(text).no_news, text
    for text in ("Nothing new. Acme closed.", "Nothing new for Tom", "Nothing new in India", "It is nothing new."):
        assert not body_of(text).no_news, text


@pytest.mark.parametrize(
    "text",
    [">" * 5000 + " end", "- " * 500 + "end", "[" * 100_000 + "end", "*a " * 50_000 + "end", "![" * 3000 + "end"],
    ids=lambda text: text[:4],
)
def test_a_pathological_answer_keeps_its_text_and_citation(text):
    assert "end[1]" in short(body_of(text, [("end", 0)]))


PARTS = [
    "Acme rose",
    "It fell",
    "中文。",
    "1",
    ". ",
    " ",
    "\n",
    "\n\n",
    "\r\n",
    "**",
    "*",
    "_",
    "`",
    "~~",
    "\n- ",
    "\n  - ",
]
PARTS += [
    "\n1. ",
    "\n# ",
    "\n> ",
    "|",
    "\\|",
    "\n|a|b|\n|-|-|\n|",
    "\n```\n",
    "&amp;",
    "<b>",
    "<br>",
    "[",
    "]",
    ":",
    "!",
]
PARTS += [f"[x]({URLS[0]})", "[y](https://evil.example)", "(", ")", "\\", "\t", "😀", "&lt;i&gt;", "\n    ", "\n---\n"]
answers = st.lists(st.sampled_from(PARTS), max_size=25).map("".join)


@given(answers, st.lists(st.tuples(st.integers(0, 200), st.integers(1, 60), st.integers(0, 2)), max_size=6))
def test_citations_anywhere_leave_the_text_and_every_format_safe(text, spans):
    starts = [(start % (len(text) + 1), length, index) for start, length, index in spans]
    body = compose(text, CHUNKS, [(0, i, at, min(at + n, len(text)), None, "exact") for at, n, i in starts])
    assert letters(written(body)) == letters(written(compose(text, CHUNKS)))
    viewed = VIEWER.render(written(body, writer=MarkdownWriter))
    assert set(re.findall(r'href="([^"]*)"', viewed)) <= set(URLS)
    assert not re.search("<(b|i|img)[ >]", viewed)
    assert "://evil" not in written(body, writer=TextWriter)


@given(answers)
def test_every_piece_knows_where_it_is_in_the_answer(text):
    end = 0
    for piece in (piece for leaf in leaves(parse(text, range(0, len(text), 3))) for piece in leaf.pieces):
        assert piece.start >= end or piece.text.isspace()
        end = piece.end
        if not piece.style & (CODE | ADDRESS) and piece.text.strip():
            assert piece.text.replace("\\", "") == html.unescape(text[piece.start : piece.end]).replace("\\", "")


@given(answers, st.randoms(use_true_random=False))
def test_folding_hides_no_new_text_and_loses_none(text, random):
    claims = [Claim(each.start, each.end, random.choice([SEEN, None])) for each in split_claims(text, [])]
    body = compose(text, CHUNKS, [], claims)
    shown, folded = (Counter(letters(written(body, side))) for side in ("new", "old"))
    assert Counter(letters(written(compose(text, CHUNKS)))) <= shown + folded
    kept = {at for leaf in leaves(body.new.blocks) for piece in leaf.pieces for at in range(piece.start, piece.end)}
    whole = leaves(compose(text, CHUNKS).new.blocks)
    visible = {at for leaf in whole for piece in leaf.pieces for at in range(piece.start, piece.end)}
    for claim in claims:
        if not claim.aside:
            assert {at for at in range(claim.start, claim.end) if text[at] in "AcmeIt中文" and at in visible} <= kept


@given(answers)
def test_escaped_markdown_is_the_same_text(text):
    viewed = VIEWER.render(f"### {escape_markdown('x' + text)}")
    assert set(re.findall(r"<(\w+)", viewed)) == {"h3"}
    assert letters(viewed).replace("\u200b", "") == "".join(f"x{text}".split())


def test_every_recording_renders_with_its_text_unchanged(samples):
    checked = 0
    for path in sorted((samples / "recordings" / "gemini").glob("*.json")):
        for reply in provider("gemini").read(path.read_bytes()).candidates:
            body = compose(reply.text, reply.chunks, support_rows(reply))
            assert letters(written(body)) == letters(written(compose(reply.text, reply.chunks))), path.name
            if not re.search(r"\]\(|<br|\[cite", reply.text):
                stock = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
                assert letters(written(body)) == letters(stock.render(reply.text)), path.name
                viewed = letters(VIEWER.render(written(compose(reply.text), writer=MarkdownWriter)))
                assert viewed.replace("\u200b", "") == letters(written(body)), path.name
            hrefs = {index: web_address(url or uri) for index, _, uri, url, *_ in reply.chunks}
            placed = {hrefs[i] for _, i, at, *_ in support_rows(reply) if None not in (i, at)}
            assert {source.href for source in body.new.sources} - {None} == placed - {None}, path.name
            checked += 1
    assert checked > 100


def test_other_providers_recordings_show_each_source_once(samples):
    paths = sorted((samples / "recordings" / "other").glob("*.json"))
    for path in paths:
        name = "anthropic" if "anthropic" in path.name else "openai" if "responses" in path.name else "chat"
        reply = provider(name).read(path.read_bytes()).candidates[0]
        body = compose(reply.text, reply.chunks, support_rows(reply))
        assert not re.search(r"\[\d|\(\)|<a |utm_", re.sub(r'<sup class="cite">.*?</sup>', "", written(body))), (
            path.name
        )
        cited = {source.number - 1 for source in body.new.sources + body.unplaced}
        assert cited == {chunk[0] for chunk in reply.chunks if chunk[6]}, path.name
    assert paths
