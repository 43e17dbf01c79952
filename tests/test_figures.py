"""Numbers and dates are read as their language writes them, and a part of a figure is never a figure."""

from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_compact_decimal, format_decimal
from hypothesis import given
from hypothesis import strategies as st

from pipeline.grounding.figures import dates_in, figures_in

# A sentence around the figure, which shows the language.
SENTENCES = {
    "en": "The total for the group is {} now.",
    "en_IN": "The total for the group is {} now.",
    "de": "Der Wert ist bei {} und steigt.",
    "de_CH": "Der Wert ist bei {} und steigt.",
    "fr": "Le total est de {} pour les filiales.",
    "es": "El total es de {} según los datos, un 0,5 más.",
    "es_MX": "El total es de {} según los datos, un 0.5 más.",
    "pt": "O total foi de {} em uma semana.",
    "it": "Il totale della società è {} circa.",
    "nl": "Het totaal van het bedrijf is {} nu.",
    "pl": "Wynik jest równy {} w tym roku.",
    "ru": "Итог в этом году составил {} рублей.",
    "tr": "Toplam bir hafta için {} olarak açıklandı.",
    "zh": "总数为{}左右。",
    "ja": "合計は{}です。",
    "ko": "합계는 {}입니다.",
}


@pytest.mark.parametrize(
    ("text", "figures"),
    [
        ("It has 12,400 staff, or 12 400, or 12\u202f400, or 12'400", "12400"),
        ("It has 1.234 metres and 1,234,567.5 tons", "1.234 1234567.5"),
        ("Die Firma hat 12.400 Leute und zahlt 1,789 Euro", "12400 1.789"),
        ("La empresa tiene 12,400 empleados y 2.500 millones", "12400 2500000000"),
        ("$2.5 billion, $2.5bn, US$2.5B, USD 2,500 million, 25亿, $2.5-billion", "2500000000"),
        ("Der Umsatz ist 2,5 Mrd. Euro, die Schuld 3 Billionen", "2500000000 3000000000000"),
        ("1.2万 and 1万2000 and 1만 2000명", "12000"),
        ("1億2500万円, 2千5百万, 1.5万亿, 3억 5천만", "125000000 25000000 1500000000000 350000000"),
        ("340兆瓦, 5千米, 500万千瓦", "340 5 5000000"),
        ("£5m for 3,747 m and 8m of cable, 40k users, 6 MB", "5000000 3747 8 40000 6"),
        ("₹1,23,456 crore", "1234560000000"),
        ("between $2 and $3 billion, from 500 to 4 million", "2000000000 3000000000 500 4000000"),
        ("27°F (-3°C), won 4-1, 2020–2024, a loss of -$5", "27 -3 4 1 2020 2024 -5"),
        ("3.0% or 3 percent, and .5", "3 0.5"),
        ("Ruby 4.0.6 at 10:30 in FY2025", "4.0.6 10:30 2025"),
        ("twenty-five plants, one of the two largest, three million fans", "25 2 3000000"),
        ("half a million, several hundred, the third, 2.5 million", "2500000"),
        ("On July 14, 2026, up to 20 may follow", "20"),
        ("٢٥ and २०", "25 20"),
    ],
)
def test_the_figures_of_a_text(text, figures):
    assert figures_in(text) == set(figures.split())


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        ("July 14, 2026; 14 July 2026; the 14th of July, 2026; Jul. 14th 2026; 14-Jul-2026", "2026-07-14"),
        ("2026-07-14, 2026/7/14, 14.07.2026, 7/14/2026, 14/7/2026, 2026年7月14日, 2026년 7월 14일", "2026-07-14"),
        ("Sept. 2025, March of 2024 and 2023年5月", "2025-09 2024-03 2023-05"),
        ("on March 10th and 5 May", "--03-10 --05-05"),
        ("on 03/04/2026", "2026"),
        ("in May 12,400 people, in June 20% more", ""),
    ],
)
def test_the_dates_of_a_text(text, dates):
    assert dates_in(text) == set(dates.split())


@given(st.sampled_from(list(SENTENCES)), st.integers(1, 10**11), st.integers(0, 2))
def test_a_number_is_read_back_in_each_language(locale, whole, places):
    number = Decimal(whole).scaleb(-places)
    written = format_decimal(number, locale=locale).replace("’", "'")
    sentence = SENTENCES[locale]
    assert set(map(Decimal, figures_in(sentence.format(written)))) == {number, *map(Decimal, figures_in(sentence))}


@given(st.sampled_from(list(SENTENCES)), st.integers(11, 99), st.integers(3, 11))
def test_millions_are_read_back_in_each_language(locale, digits, power):
    written = format_compact_decimal(digits * 10**power, format_type="long", fraction_digits=1, locale=locale)
    assert str(digits * 10**power) in figures_in(SENTENCES[locale].format(written))


@given(st.sampled_from(list(SENTENCES)), st.dates().filter(lambda day: 1000 <= day.year < 3000))
def test_a_date_is_read_back_in_each_language(locale, day):
    assert dates_in(SENTENCES[locale].format(format_date(day, "long", locale))) == {str(day)}


@given(st.text("0123456789.,:' -$万千억kMe²٣", max_size=40))
def test_any_run_of_digits_and_signs_can_be_read(text):
    assert all(figures_in(text))
