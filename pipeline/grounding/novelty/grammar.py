"""What the rule knows of each language. A word means something only in its own: "a" is "to" in Spanish.

Patterns read a sentence as lower-case tokens with one space between them, where a date is one token, `#y-m-d`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _numbered(*rows: str) -> dict[str, int]:
    return {word: n for row in rows for n, forms in enumerate(row.split(), 1) for word in forms.split("/")}


MONTHS = _numbered(
    "january/jan february/feb march/mar april/apr may june/jun july/jul august/aug september/sep/sept october/oct"
    " november/nov december/dec",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "января/январе февраля/феврале марта/марте апреля/апреле мая/мае июня/июне июля/июле августа/августе"
    " сентября/сентябре октября/октябре ноября/ноябре декабря/декабре",
)
WEEKDAYS = _numbered(
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miércoles jueves viernes sábado domingo",
    "понедельник вторник среду четверг пятницу субботу воскресенье",
    "周一/星期一 周二/星期二 周三/星期三 周四/星期四 周五/星期五 周六/星期六 周日/星期日",
    "月曜日 火曜日 水曜日 木曜日 金曜日 土曜日 日曜日",
    "월요일 화요일 수요일 목요일 금요일 토요일 일요일",
)
NUMBERS = _numbered("one two three four five six seven eight nine ten eleven twelve")

_IRREGULAR = """
beat/beat/beaten begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
choose/chose/chosen cut/cut draw/drew/drawn drive/drove/driven fall/fell/fallen find/found give/gave/given
grow/grew/grown hit/hit hold/held keep/kept lay/laid lead/led leave/left lose/lost make/made meet/met
overtake/overtook/overtaken pay/paid put/put rise/rose/risen run/ran/run see/saw/seen sell/sold send/sent set/set
shoot/shot show/showed/shown shut/shut sink/sank/sunk spend/spent steal/stole/stolen strike/struck take/took/taken
tell/told throw/threw/thrown uphold/upheld win/won withdraw/withdrew/withdrawn write/wrote/written
"""
# An English participle's base and past.
IRREGULAR = {forms[-1]: (forms[0], forms[1]) for forms in (verb.split("/") for verb in _IRREGULAR.split())}
PARTICIPLE = rf"(?:[a-z]+[a-df-z]ed|agreed|freed|{'|'.join(IRREGULAR)})"
PAST = rf"(?:{PARTICIPLE}|{'|'.join(past for _, past in IRREGULAR.values())})"
VERB = (
    rf"(?:{PAST}|is|are|was|were|has|have|had|will|would|may|might|can|could|should|must"
    r"|(?:expect|believe|think|predict|forecast|warn|hope|fear)s?)"
)

# English words that open a remark on the whole sentence, which may as well close it.
REMARKS = words("because despite although though if unless due amid citing compared thanks however")

_DAY = rf"(?:(?:{'|'.join(WEEKDAYS)})(?: (?:, )?#\S+)?|#\S+)"
_MONTH = rf"(?:{'|'.join(MONTHS)})"
_YEAR = r"(?:19|20)\d\d"
# Opens the clause that a verb of saying reports. No text yields this token.
THAT = "<that>"


def _past(perfect: re.Match[str]) -> str:
    return IRREGULAR.get(perfect[1], ("", perfect[1]))[1]


@dataclass(frozen=True, eq=False)
class Grammar:
    name: str = ""
    # Frequent words that tell the language.
    marks: frozenset[str] = frozenset()
    # Spellings of one word; "" drops a word that adds no fact.
    spellings: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = ()
    # A time adverbial. Group 1 is what it says, without a lead that is optional.
    time: str = ""
    # Words that tie the adverbial after them to its place: "until Monday", "only in May".
    binders: frozenset[str] = frozenset()
    prepositions: frozenset[str] = frozenset()
    subordinators: frozenset[str] = frozenset()
    # With the subordinators, the words that no adverbial may cross.
    joiners: frozenset[str] = frozenset()
    # Verbs of saying; the first stands for "according to".
    says: str = ""
    according: str = ""
    # A verb that may stand before its subject.
    inverted: str = ""


ENGLISH = Grammar(
    "en",
    words("the of and to in on is are was were has have will by for with from that its said at after not it than")
    | {past for _, past in IRREGULAR.values()},
    (
        (r"can 't|cannot", "can not"),
        (r"won 't", "will not"),
        (r"(\w+)n 't", r"\1 not"),
        (r"'ll", "will"),
        (r"'re", "are"),
        (r"'ve", "have"),
        (r"(it|he|she|that|there) 's(?= been| \w+ed )", r"\1 has"),
        (r"(it|he|she|that|there) 's", r"\1 is"),
        (r"an? (few|little)", r"a_\1"),
        (r"(?<=^ )(?:meanwhile|additionally|separately|notably|in addition|also) ,", ""),
        (r"(?:has|have) been(?= (?:\w+ly )?" + PARTICIPLE + " )", "was"),
        (r"were", "was"),
        (r", (inc|ltd|llc|jr)(?: ,)?", r"\1"),
        (rf"(?<!to )(?<!may )(?<!ld )(?<!will )(?<!might )(?<!must )(?:has|have) ({PARTICIPLE})", _past),
        (r"(up|down|rose|fell|grew|\w+creased|dropped|climbed|jumped|declined) by(?= \d)", r"\1"),
        (r", ((?:a|an|the) [^,]+) ,(?! said| according| and| or)", r"\1"),
    ),
    rf"(?:on (?:the )?)?((?:{_DAY}|today|yesterday|tomorrow|tonight)(?: morning| afternoon| evening| night)?"
    rf"|(?:earlier |later |early |late )?(?:last|this|next) (?:week|month|year|quarter|night|morning|weekend|{_DAY})"
    rf"|(?:in|during) (?:early |late |mid )?(?:(?:{_MONTH}|q [1-4]|the \w+ (?:quarter|half))(?: (?:of )?{_YEAR})?"
    rf"|{_YEAR})|at \d+(?: : \d+)? [ap]m|overnight|recently|currently|over the weekend)",
    words("the a an 's its their his her of to from by for until since than only not even as before after through")
    | {"starting", "effective"},
    words("in on at for with from to by during across near over under against into amid despite following since")
    | words("starting effective within throughout outside"),
    words("after before because if unless although though when while as once until"),
    words("and but or nor that which who whose where whether than so then versus vs compared without"),
    r"said|says|say|stated|reported|reports|announced|confirmed|warned|claimed|added|noted|showed|shows|denied"
    r"|found|wrote|estimated|estimates|told \w+",
    r"according to",
)
GERMAN = Grammar(
    "de",
    words(
        "in der die das den dem und ist hat haben wurde wurden wird von vom mit für am im um auf nicht ein eine laut"
    ),
    ((r"vom", "von dem"), (r"(\w+) zufolge", r"laut \1")),
    rf"(?:am )?({_DAY}|heute|gestern|(?:im |in der )?(?:nächste|vergangene|letzte|diese|kommende)[nms]? (?:woche|jahr"
    rf"|monat)|im (?:{_MONTH}(?: {_YEAR})?|jahr {_YEAR}|\w+ (?:quartal|halbjahr)))",
    words("bis seit ab von dem für auf als nur erst nicht zum vor nach"),
    words("in im am an auf um bei mit für von nach laut wegen trotz seit bis ab gegen"),
    joiners=words("und aber oder dass weil als während nachdem sondern wenn"),
    inverted=r"\w+(?:t|te|en)|wird|wurde|will|soll|kann|muss|stieg|fiel|sank|gab|nahm|übernahm|sind|war|lag|traf",
)
FRENCH = Grammar(
    "fr",
    words("le la les l des du de et est a ont été par pour dans sur une un au aux à pas selon en d"),
    ((r"ont", "a"), (r"le(?= #)", "")),
    rf"(?:ce )?({_DAY}|aujourd hui|hier|demain|(?:en|d ici) (?:{_MONTH}(?: {_YEAR})?|{_YEAR})"
    r"|au \w+ (?:trimestre|semestre)|(?:la semaine|le mois|l année|l an) (?:derni|prochain)\w*"
    r"|cette (?:semaine|année))",
    words("de d du à au depuis dès pour que seulement pas avant après"),
    words("à au aux en dans sur pour avec par depuis malgré contre chez lors"),
    words("après avant si quand lorsque"),
    words("et mais ou que qu qui dont où car tandis alors sans"),
    r"a déclaré|a indiqué|a annoncé|a dit|a affirmé",
    r"selon|d après",
    r"a",
)
SPANISH = Grammar(
    "es",
    words("el la los las del de y es ha han fue fueron por para con una un al en que según se su"),
    ((r"al", "a el"), (r"han", "ha")),
    rf"(?:el |este )?({_DAY}|hoy|ayer|en (?:{_MONTH}(?: de {_YEAR})?|{_YEAR}|el \w+ (?:trimestre|semestre))"
    r"|(?:la semana|el mes|el año) pasad[oa]|(?:la|el) próxim[oa] (?:semana|mes|año)|esta semana|este (?:mes|año))",
    words("de del a hasta desde para que solo no"),
    words("en a con para por desde hasta durante contra sobre pese"),
    words("tras después antes si cuando aunque porque mientras"),
    words("y e pero o que quien donde sin"),
    r"dijo|informó|anunció|afirmó|señaló",
    r"según|de acuerdo con",
    r"\w+(?:ó|aron|ieron|rá|rán)",
)
RUSSIAN = Grammar(
    "ru",
    spellings=((r"(#\S+) (?:года|г)", r"\1"),),
    time=rf"(?:во? )?({_DAY}|сегодня|вчера|завтра|в (?:{_MONTH}(?: {_YEAR} года)?|{_YEAR} году"
    r"|\w+ (?:квартале|полугодии)|(?:этом|прошлом|следующем) (?:году|месяце))|на (?:этой|прошлой|следующей) неделе)",
    binders=words("до с со на по к от за только не чем после"),
    prepositions=words("в во на с со до по для из за от к при у"),
    subordinators=words("после если когда хотя"),
    joiners=words("и а но или что чем чтобы который которая которые где без"),
    says=r"сообщил[аио]?|сообщает|сообщают|заявил[аио]?|объявил[аио]?",
    according=r"по данным|по словам|согласно",
    inverted=r"\w+(?:л[аио]?|л[аио]сь|лся|[еи]т(?:ся)?|[ую]т(?:ся)?)|вырос",
)
CHINESE = Grammar(
    "zh",
    spellings=((r"已 经", "已"), (r"将 会", "将"), (r"报道 称", "报道"), (r"据 ([^,]+) 报道", r"\1 报道")),
    time=rf"(?:[于在於] )?({_DAY}|[今昨明] [天日年]|去 年|[本上下] [周月]|(?:{_YEAR} 年 )?(?:\d+ 月(?: 份)?|第 . 季 度)"
    rf"|{_YEAR} 年|\d+ 日)",
    binders=words("至 到 比 较 自 从 仅 只 上 下 本"),
    prepositions=words("在"),
    joiners=words("而 但 并 因 后 前 的 否认 确认 证实 决定 取消 推迟 预计 宣布 表示 称 说 报道 要求 承诺 警告"),
    says=r"报道|表示|宣布|称|说",
)
JAPANESE = Grammar("ja")
KOREAN = Grammar("ko")
UNKNOWN = Grammar()
LATIN = (ENGLISH, SPANISH, FRENCH, GERMAN)

# After these English verbs a clause follows only if a second verb does: "announced a deal", "announced it will".
REPORTED_CLAUSE = rf"(?:[^ ,]+ ){{0,6}}?(?:{VERB}|it|he|she|they) "
MANNER = (
    r"(?:official|formal|unanimous|sharp|slight|unexpected|successful|temporari|narrow|public|significant|final)ly"
    rf"(?= (?:{PAST}|,|in|on|to|at|by|after|@\S+) | $)"
)
