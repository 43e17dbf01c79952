import csv
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.grounding.novelty import History, split_claims

TUESDAY = date(2026, 6, 2)
with (Path(__file__).parent / "data" / "novelty_pairs.tsv").open(encoding="utf-8", newline="") as file:
    PAIRS = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def folds(earlier, later, days=1):
    """Whether the last claim of the later answer repeats one of the earlier answer."""
    history = History()
    for claim in split_claims(earlier, []):
        history.add(claim.text, claim.context, TUESDAY, TUESDAY)
    last = split_claims(later, [])[-1]
    return history.first_seen(last.text, last.context, TUESDAY + timedelta(days)) is not None


def test_no_update_is_folded():
    assert [pair for pair in PAIRS if pair["label"] == "new" and folds(pair["earlier"], pair["later"])] == []


@pytest.mark.parametrize("language", sorted({pair["language"] for pair in PAIRS}))
def test_three_rewordings_in_four_are_folded(language):
    repeats = [pair for pair in PAIRS if (pair["label"], pair["language"]) == ("repeat", language)]
    missed = [pair for pair in repeats if not folds(pair["earlier"], pair["later"])]
    assert len(missed) <= len(repeats) / 4, missed


def test_a_repeat_under_a_fresh_link_is_folded_and_its_neighbour_is_not():
    earlier = "Acme opened a plant in Ohio. ([a.example](https://a.example/r/1))"
    later = "Acme opened a plant in Ohio ([b.example](https://b.example/r/2_(x))).[3]"
    assert folds(earlier, later)
    assert not folds(earlier, later + " Acme closed a plant in Utah.")


def test_first_seen_is_the_earliest_of_all_wordings():
    history = History()
    history.add("Acme bought Zenith.", "", TUESDAY, TUESDAY)
    history.add("Zenith was bought by Acme.", "", TUESDAY, date(2026, 5, 1))
    history.add("Zenith bought Acme.", "", TUESDAY, date(2026, 4, 1))
    assert history.first_seen("Acme bought Zenith.", "", TUESDAY) == date(2026, 5, 1)


@pytest.mark.parametrize(
    ("layout", "one", "other"),
    [
        ("## {}\nShares rose 3%.", "Apple", "Microsoft"),
        ("## {}\n### Results\n- Revenue rose 3% in the third quarter.", "Apple earnings", "Microsoft earnings"),
        ("**{}**\n\nShares rose 3% in New York trading.", "Apple", "Microsoft"),
        ("{}\n\nShares rose 3%.", "Apple", "Microsoft"),
        ("- {}\n  - Shares rose 3%.", "Apple", "Microsoft"),
        ("- {} reported its results on Monday.\n  - Shares rose 3%.", "Apple", "Microsoft"),
        ("- **{}:** Results are out. Shares rose 3%.", "Apple", "Microsoft"),
        ("{} reported results. It rose 3%.", "Apple", "Microsoft"),
        ("{} reported results. Analysts were pleased. It rose 3%.", "Apple", "Microsoft"),
        ("{} reported results.\n\nThe company will cut 500 jobs in Berlin.", "Apple", "Microsoft"),
        ("{} made a bid. Regulators in Brussels blocked the deal.", "Apple", "Microsoft"),
        ("- {} made a bid.\n- Google sued it on Monday.", "Apple", "Microsoft"),
        ("## {} earnings\nBacklog grew 20% in the quarter.", "Boeing", "Airbus"),
        ("{} reported results. Cloud revenue grew 20% in Europe.", "Amazon", "Microsoft"),
        ("## {}\nTesla sales fell 12% in May.", "Germany", "France"),
        ("## {}\nTesla sales fell 12% in Norway.", "June 1", "June 2"),
        ("{}:\n- Apple is buying Lumen Labs.", "Unconfirmed reports", "Confirmed"),
        ("| Firm | {} |\n|-|-|\n| Acme | 5% |", "Growth", "Margin"),
        ("| Firm | {} |\n|-|-|\n| Acme | 5 |", "Sales in May", "Sales in June"),
        ("## {}\n股价周一上涨3%，创下历史新高。", "腾讯", "小米"),
        ("{}发布了第三季度财报。该公司将在明年裁员五百人。", "腾讯", "小米"),
        ("{}は決算を発表した。同社は500人を削減すると発表した。", "ソニー", "トヨタ"),
        ("## {}\n주가는 월요일 3% 상승했다.", "삼성전자", "현대차"),
        ("{} legte Zahlen vor. Der Konzern streicht 500 Stellen.", "Siemens", "Bosch"),
        ("{} ha pubblicato i conti. Il titolo sale del 3%.", "Eni", "Enel"),
    ],
)
def test_the_same_words_about_something_else_are_new(layout, one, other):
    assert folds(layout.format(one), layout.format(one))
    assert not folds(layout.format(one), layout.format(other))


@pytest.mark.parametrize(
    "above",
    [
        "",
        "## Top stories\n",
        "## News for June 3, 2026\n### Monetary policy\n- ",
        "## Chipmakers feel the squeeze\n",
        "Here is what happened in the past 24 hours:\n\n1. ",
        "- **Central banks:** ",
        "Oil was flat. ",
    ],
)
@pytest.mark.parametrize(
    "claim",
    ["The Federal Reserve held its rate at 4%.", "Nvidia said it will open a lab.", "腾讯以50亿元收购了星河游戏。"],
)
def test_a_claim_that_stands_alone_folds_under_any_harmless_heading(above, claim):
    assert folds("## Markets\n" + claim, above + claim)


def test_a_dependent_claim_folds_after_a_reworded_antecedent():
    assert folds("Acme bought Zenith on Monday. It paid $5 million.", "On Monday, Acme bought Zenith. It paid $5m.")


@pytest.mark.parametrize(
    ("claim", "same_until"),
    [
        ("Acme rose 3% today.", 0),
        ("## Today\nAcme rose 3%.", 0),
        ("腾讯昨日上涨3%。", 0),
        ("Acme rose 3% in the past 24 hours.", 0),
        ("Acme rose 3% this week.", 5),
        ("Acme rose 3% on Monday.", 5),
        ("Acme rose 3% on Tuesday.", 6),
        ("Acme rose 3% last month.", 28),
    ],
)
def test_a_relative_time_is_new_once_it_names_another_time(claim, same_until):
    assert folds(claim, claim, same_until)
    assert not folds(claim, claim, same_until + 1)


def test_a_dated_weekday_stays_a_repeat():
    assert folds("Acme rose on Monday, June 1.", "Acme rose on Monday, June 1.", 7)


FRAMES = [
    ["{} sued {} on Monday.", "On Monday, {} sued {}.", "In Paris, {} has sued {}.", "{} sued {} in Paris."],
    ["Am Montag verklagte {} {}.", "{} verklagte am Montag {}.", "In Köln verklagte {} {}."],
    ["В среду {} купила {}.", "{} купила {} в среду.", "В среду купила {} {}."],
    ["周一，{}起诉了{}。", "{}周一起诉了{}。"],
    ["{}が{}を提訴した。", "{}は月曜日に{}を提訴した。"],
    ["Fares moved from {} to {}.", "From {}, fares moved to {}."],
]
NAMES = st.lists(
    st.sampled_from(["Acme", "Zenith", "Nova Bank", "Bank Nova", "3", "30"]), min_size=2, max_size=2, unique=True
)


@given(st.sampled_from(FRAMES).flatmap(lambda frames: st.tuples(*[st.sampled_from(frames)] * 2)), NAMES)
def test_swapped_roles_never_fold(frames, names):
    assert not folds(frames[0].format(*names), frames[1].format(*reversed(names)))


WORDS = (
    "the was by said that , and to from in on Monday May 5 $ % - not according Acme sued 被 は を が 는 를 был @ ^ # :"
)


@given(st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join) | st.text())
def test_any_text_repeats_itself_and_is_new_with_an_added_fact(text):
    history = History()
    history.add(text, "", TUESDAY, TUESDAY)
    assert history.first_seen(text, "", TUESDAY) == TUESDAY
    assert history.first_seen(text + " ", "", TUESDAY) == TUESDAY
    assert history.first_seen(text + " twice", "", TUESDAY) is None
