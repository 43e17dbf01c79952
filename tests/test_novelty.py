"""The rule that needs no reader: the same words, in the same context, about the same time."""

from datetime import date, timedelta

import pytest

from pipeline.grounding.claims import split_claims
from pipeline.grounding.context import wording
from pipeline.grounding.times import same_time

TUESDAY = date(2026, 6, 2)


def folds(earlier, later, days=1):
    """Whether the last claim of the later answer repeats one of the earlier answer."""
    *_, words = (wording(claim.text, claim.context) for claim in split_claims(later, []))
    told = {wording(claim.text, claim.context) for claim in split_claims(earlier, [])}
    return words in told and same_time(words, TUESDAY, TUESDAY + timedelta(days))


def test_a_repeat_under_a_fresh_link_is_folded_and_its_neighbour_is_not():
    earlier = "Acme opened a plant in Ohio. ([a.example](https://a.example/r/1))"
    later = "Acme opened a plant in Ohio ([b.example](https://b.example/r/2_(x))).[3]"
    assert folds(earlier, later)
    assert not folds(earlier, later + " Acme closed a plant in Utah.")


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
