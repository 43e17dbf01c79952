"""The one classification of errors: Google's shape, OpenAI's, Anthropic's and gateways' shapes, and HTML pages.

Gateways drop details, and remap codes and statuses, so an error is read for its meaning. A named quota decides
first, then the first of `_RULES` that matches, and the status only when nothing else does.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from pipeline.core.faults import Action, Fault
from pipeline.core.text import one_line, printable
from pipeline.providers.decode import loads

LOGIN_CURE = "Run `gcloud auth application-default login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS."
# Each kind has one action. A kind that stops the run comes with its cure.
CURES = {
    "bad_key": "Check the key, and that it belongs to this endpoint; `citewell check` tests it.",
    "login": LOGIN_CURE,
    "permission": "Give the key's project access to this API and model, or use another key.",
    "unknown_model": "Choose another model with --model, and check --base-url.",
    "location": "The service is not offered where this machine is. Run from elsewhere, or use a gateway (--base-url).",
    "no_credit": "Add credit to the account.",
    "spending_cap": "Raise the account's spending cap.",
    "daily_quota": "Continue after the reset, or add --wait-for-quota to sleep until then.",
    "no_quota": "This key has no allowance for the model, or for search (free keys have none). "
    "Turn on billing, or choose another --model.",
    "bad_settings": "Change the setting that the service names.",
    "bad_url": "Check --base-url. Redirects are not followed, so that the key goes nowhere else.",
    "retired_endpoint": 'Perplexity has retired this endpoint. Write the model as "openai:sonar" in place of '
    '"chat:sonar", and keep preset = "perplexity".',
    "proxy": "Check the proxy settings in the environment (HTTPS_PROXY, NO_PROXY).",
    "certificate": "Check --base-url, or name your organisation's certificates in SSL_CERT_FILE.",
}
_ACTIONS = {
    **dict.fromkeys(CURES, Action.STOP),
    **dict.fromkeys(("rate_limit", "throttled"), Action.WAIT),
    **dict.fromkeys(("search_refused",), Action.FALL_BACK),
    **dict.fromkeys(("too_long", "bad_request", "too_large", "blocked"), Action.FAIL),
    **dict.fromkeys(("server_error", "timeout", "network", "bad_response"), Action.RETRY),
    **dict.fromkeys(("empty", "search_error", "invalid_reply"), Action.RETRY),
}


class _Rule(NamedTuple):
    kind: str
    codes: str = ""
    """Any of these words, as Google's `reason`, Anthropic's `error_code`, OpenRouter's `limit_source`, or the `code`
    or `type` of any service."""
    phrase: str = ""
    """Or this pattern in the message."""


_RULES = (
    # These come first, because gateways send them under codes that mean something else, such as `insufficient_quota`.
    _Rule("throttled", "openrouter_in_flight_budget", r"负载已饱和|当前分组.{0,10}繁忙"),
    _Rule("throttled", phrase=r"upstream.{0,20}saturated|too many concurrent|concurrency limit|in.flight requests"),
    _Rule("throttled", phrase=r"requests in flight|max parallel request|并发.{0,8}(上限|限制|过高)"),
    _Rule("throttled", phrase=r"(服务|系统|上游).{0,6}繁忙|负载(较高|过高)"),
    _Rule("blocked", "content_policy_violation content_filter bio_policy prompt_blocked sensitive_words_detected"),
    _Rule("blocked", phrase=r"blocked: (prompt|candidate)|prohibited_?content|input was flagged"),
    _Rule("blocked", phrase=r"block(ed)?_?reason\W{0,5}(safety|other|blocklist)|blocked by gemini|guardrail policy"),
    _Rule("blocked", "moderation_blocked", r"violates.{0,12}(content polic|usage (polic|guidelines))|敏感内容"),
    _Rule("blocked", phrase=r"ContentPolicyViolation|content management policy|prompt was (flagged|blocked)"),
    _Rule("blocked", "data_inspection_failed", r"content exists risk|blocked by (the )?(content|safety) filter"),
    _Rule("retired_endpoint", "chat_completions_not_available", r"chat_completions_not_available"),
    _Rule("retired_endpoint", phrase=r"chat.completions.{0,60}(no longer|not available|retired).{0,200}/v1/responses"),
    _Rule("bad_key", "api_key_invalid invalid_api_key", r"api key (not valid|expired|was reported)"),
    _Rule("bad_key", phrase=r"unregistered callers|multiple authentication"),
    _Rule("permission", "service_disabled api_key_service_blocked organization_on_hold consumer_suspended"),
    _Rule("permission", "pup_limited_disabled account_deactivated", r"pup_limited_disabled"),
    _Rule("no_credit", "arrearage", r"insufficient (account )?(balance|credits?|funds)|used all available credits"),
    _Rule("permission", "access_terminated", r"user (has been|is) banned|api key (has been|is) (disabled|revoked)"),
    _Rule("permission", phrase=r"(organization|account) (has been|is|was) (disabled|deactivated|suspended)"),
    # Thinking and a gateway's retries have budgets too, which are not money.
    _Rule("spending_cap", phrase=r"(?<!thinking )(?<!retry )\bbudget( limit)?( has been| is)? (exceeded|exhausted)"),
    _Rule("spending_cap", "budget_exceeded", r"(exceeded ?|crossed )(spend|budget)|key usage limit exceeded"),
    _Rule("spending_cap", phrase=r"(budget|spend|spending) limit (has been |is )?(reached|exceeded)"),
    _Rule("spending_cap", "billing_hard_limit_reached project_spend_limit_exceeded contract_spend_limit_reached"),
    _Rule("spending_cap", "organization_spend_limit_exceeded organization_usage_limit_exceeded"),
    _Rule("spending_cap", "enforced_spend_limit_reached", r"spending cap|key limit exceeded"),
    _Rule("spending_cap", phrase=r"reached your specified.{0,12} api usage limits"),
    _Rule("no_credit", "billing_disabled billing_error billing_not_active credit_balance_exhausted"),
    _Rule("no_credit", phrase=r"credits are depleted|credit balance is too low|额度不足|余额不足|额度已用尽"),
    _Rule("no_credit", "insufficient_quota insufficient_user_quota"),
    _Rule("location", phrase=r"location is not supported|country, region, or territory not supported"),
    _Rule("unknown_model", "model_not_found invalid_model", r"no available channel|无可用渠道"),
    _Rule("unknown_model", phrase=r"\bmodel.{0,80}no longer available"),
    _Rule("unknown_model", phrase=r"model name format|not found for api|is not a valid model id"),
    _Rule("bad_request", "invalid_prompt"),
    _Rule("bad_url", phrase=r"not enabled for api version"),
    _Rule("search_refused", phrase=r"(?<!re)search.{0,40}(not enabled|not supported|unsupported)"),
    _Rule("search_refused", phrase=r"that support tool use"),
    _Rule("search_refused", phrase=r"(unknown|unrecognized|unsupported|not support).{0,40}web_search"),
    _Rule("too_long", "context_length_exceeded", r"token count.{0,20} exceeds|prompt is too long"),
    # The second is OpenAI's 429 for a request that is larger than a whole minute's quota, where waiting cannot help.
    _Rule("too_long", phrase=r"maximum context length|request too large for"),
)
_OVERLOADED = re.compile(r"overloaded|experiencing high demand", re.IGNORECASE)
# Gateways give `insufficient_quota` as the code of any 429, so that code is not believed beside these words.
_BUSY = re.compile(r"\bbusy\b|overloaded|high demand|rate limit|too many requests", re.IGNORECASE)
# These statuses mean that a deadline passed while the model was at work.
_GAVE_UP = (408, 499, 504, 524)
# A daily limit that is lifted within this many seconds is a rolling one, and is waited out like a minute's.
_LONGEST_ROLLING_DELAY = 600
_BAD_SETTING = re.compile(
    r"unknown name|invalid json payload|invalid time range|granularity of nano|thinking|multiple candidates"
    r"|supported range|(is|are) (unsupported|not supported)|generation_?config"
    r"|(unknown|unsupported|unrecognized) (parameter|value|request argument)|incompatible request argument"
    r"|invalid (value|type)( for|:)|extra inputs are not permitted|input should be|max_tokens: |not support the effort",
    re.IGNORECASE,
)
_THROTTLED = re.compile(
    r"exceeded your current quota|resource has been exhausted|quota exceeded|rate limit (reached|exceeded)",
    re.IGNORECASE,
)
_STATUSES = {
    401: "bad_key",
    402: "no_credit",
    403: "permission",
    404: "unknown_model",
    405: "bad_url",
    407: "proxy",
    408: "timeout",
    409: "server_error",
    413: "too_long",
    499: "server_error",
}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|h|m|s)")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "milli": 0.001}
_STATED_DELAY = re.compile(
    r"(?:retry|try again|wait) (?:in |after )?((?:\d+(?:\.\d+)? ?(?:ms|h|m|s)[a-z]{0,11} ?){1,3})", re.IGNORECASE
)
_PER_DAY = re.compile(r"per[ _-]?day|ByDay|daily (\w+ )?(limit|quota)", re.IGNORECASE)
_PER_MINUTE = re.compile(r"per[ _]?min", re.IGNORECASE)
_STATED_RPM = re.compile(r"\(RPM\): Limit (\d{1,9})\b|\b(\d[\d,]{0,11}) requests per minute")
# A stream of events starts with a letter too, but as the name of a field.
_PAGE_OR_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:<|(?!data:|event:|id:|retry:)\w)")
_LONGEST_NOTICE = 1000
_REPLY_KEYS = ("candidates", "choices", "output", "content", "usage", "usageMetadata", "promptFeedback")
# The headers that give what is left of a quota, and when it is full again.
_QUOTA_HEADERS = [
    *((f"x-ratelimit-remaining-{unit}", f"x-ratelimit-reset-{unit}") for unit in ("requests", "tokens")),
    *(
        (f"anthropic-ratelimit-{unit}-remaining", f"anthropic-ratelimit-{unit}-reset")
        for unit in ("requests", "input-tokens", "output-tokens")
    ),
]


def fault(
    kind: str,
    message: str,
    delay: float | None = None,
    requests_per_minute: int | None = None,
    maybe_billed: bool = False,
) -> Fault:
    message = printable(one_line(message, 600))
    return Fault(kind, _ACTIONS[kind], message, delay, requests_per_minute, maybe_billed=maybe_billed)


def excused(found: Fault) -> Fault:
    """What the fault means once the same settings have worked for another request."""
    return fault(found.otherwise, found.message) if found.otherwise else found


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """`status` may be 200, for an error or a web page that a gateway sent as a success."""
    error, is_json = _envelope(body)
    if status == 200 and isinstance(error.get("code"), int) and 400 <= error["code"] < 600:
        status = error["code"]
    listed = _as_list(error.get("details")) or [error.get("details")]
    details = [detail for detail in listed if isinstance(detail, dict)]
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    words = error.get("message") or error.get("msg") or error.get("detail") or ""
    said = " ".join([str(words), *(str(each["detail"]) for each in details if "detail" in each)])
    # OpenRouter says only "Provider returned error", and keeps that error here.
    if metadata.get("raw"):
        said += f": {metadata['raw']}"
    said = said[:4000]
    message = f"HTTP {status}: {said}" if said.strip() else f"HTTP {status}"
    delay = _delay(details, said, headers)

    if quotas := _quotas(details):
        return _quota_fault(quotas, message, delay)
    codes = [each.get("reason") or each.get("error_code") for each in details]
    codes += [error.get("code"), error.get("type"), error.get("status"), metadata.get("limit_source")]
    if "insufficient_quota" in codes and _BUSY.search(said):
        codes, status = [code for code in codes if code != "insufficient_quota"], 429
    kind = _by_meaning({str(code).lower() for code in codes}, said) if is_json else None
    if kind == "throttled" or (kind is None and (status == 429 or _THROTTLED.search(said))):
        return _quota_fault([], message, delay)
    return fault(kind, message, delay) if kind else _by_status(status, message, delay, is_json)


def is_no_reply(body: bytes) -> bool:
    """Whether a 200 holds a web page, plain text or a gateway's own notice, in place of the API's reply."""
    if _PAGE_OR_TEXT.match(body):
        return True
    with suppress(ValueError):
        if len(body) < _LONGEST_NOTICE and isinstance(notice := loads(body), dict):
            keys = {key for key, value in notice.items() if value}
            return bool(keys & {"msg", "message", "detail"}) and keys.isdisjoint(_REPLY_KEYS)
    return False


def seconds(text: str) -> float | None:
    """Reads `48s`, `8h26m7.5s`, `20ms` or `2 minutes`."""
    parts = _DURATION.findall(text)
    return sum(float(number) * _UNITS[unit] for number, unit in parts) if parts else None


def quota_wait(headers: Mapping[str, str]) -> float | None:
    """Seconds until the quotas that the headers show as used up are back. At most a minute: they refill steadily."""
    waits = []
    for remaining, reset in _QUOTA_HEADERS:
        if headers.get(remaining) == "0" and (stated := headers.get(reset)):
            with suppress(ValueError, OverflowError):
                if (wait := seconds(stated)) is None:
                    # The service's own clock, since ours may be off.
                    now = parsedate_to_datetime(headers["Date"]).timestamp() if "Date" in headers else time.time()
                    wait = datetime.fromisoformat(stated).timestamp() - now
                waits.append(min(max(wait, 0), 60))
    return max(waits, default=None)


def _by_meaning(codes: set[str], said: str) -> str | None:
    for rule in _RULES:
        if codes.intersection(rule.codes.split()) or (rule.phrase and re.search(rule.phrase, said, re.IGNORECASE)):
            return rule.kind
    return None


def _by_status(status: int, message: str, delay: float | None, is_json: bool) -> Fault:
    if 300 <= status < 400:
        return fault("bad_url", message)
    # A page in place of the API may also come from a proxy that is restarting, or whose firewall dislikes a question.
    if not is_json and status == 200:
        return replace(fault("bad_url", f"A web page came in place of the API ({message})"), otherwise="bad_response")
    if not is_json and status in (403, 404):
        return replace(fault("bad_url" if status == 404 else "permission", message), otherwise="server_error")
    if status in (503, 529) or (status not in (*_STATUSES, *_GAVE_UP) and _OVERLOADED.search(message)):
        return replace(fault("server_error", message, delay), overload=True)
    if 400 <= status < 500 and status not in _STATUSES:
        # The same words can be about a setting or about one question: "The file type at this URL is not supported."
        if _BAD_SETTING.search(message):
            return replace(fault("bad_settings", message), otherwise="bad_request")
        return fault("bad_request", message)
    kind = _STATUSES.get(status) or ("server_error" if status >= 500 else "bad_response")
    return fault(kind, message, delay, maybe_billed=status in _GAVE_UP)


def _envelope(body: bytes) -> tuple[dict[str, Any], bool]:
    try:
        document = loads(body)
    except ValueError:
        page = body[:4000].decode(errors="replace")
        title = re.search(r"<title>([^<]*)", page, re.IGNORECASE)
        return {"message": title[1] if title else re.sub(r"<[^<>]*>", " ", page)}, False
    error = document.get("error", document) if isinstance(document, dict) else document
    return (error if isinstance(error, dict) else {"message": error}), True


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _quotas(details: list[dict[str, Any]]) -> list[tuple[str, int | None]]:
    """The name and limit of each quota that the details say was exceeded."""
    named = []
    for detail in details:
        for violation in _as_list(detail.get("violations")):
            if isinstance(violation, dict) and violation.get("quotaId"):
                named.append((violation["quotaId"], violation.get("quotaValue")))
        if isinstance(metadata := detail.get("metadata"), dict) and "quota_limit" in metadata:
            named.append((metadata["quota_limit"], metadata.get("quota_limit_value")))
    return [(str(name), int(str(value)) if str(value).isdecimal() else None) for name, value in named]


def _quota_fault(quotas: list[tuple[str, int | None]], message: str, delay: float | None) -> Fault:
    daily = [limit for name, limit in quotas if _PER_DAY.search(name)]
    minute = [(name, limit) for name, limit in quotas if _PER_MINUTE.search(name)]
    # Zero values are left out on the wire, so no allowance looks like every quota exceeded with no limit.
    all_unset = daily and minute and all(limit is None for _, limit in quotas)
    if all_unset or any(limit == 0 for _, limit in quotas) or re.search(r"\blimit: 0\b(?!\.\d)", message):
        return fault("no_quota", message)
    # Google names a daily quota in the details, and its short delay means nothing. A gateway that drops the details
    # keeps Google's wording, "Please retry in", so only the "try again in" of other services is taken at its word.
    rolling = delay is not None and delay <= _LONGEST_ROLLING_DELAY and "retry in" not in message.lower()
    if daily or (not quotas and _PER_DAY.search(message) and not rolling):
        return fault("daily_quota", message, delay)
    limits = [limit for name, limit in minute if limit and "token" not in name.lower()]
    if stated := _STATED_RPM.search(message):
        limits.append(int((stated[1] or stated[2]).replace(",", "")))
    if delay is None and not quotas:
        return fault("throttled", message)
    return fault("rate_limit", message, delay, min(limits, default=None) or None)


def _delay(details: list[dict[str, Any]], said: str, headers: Mapping[str, str]) -> float | None:
    for detail in details:
        if (stated := seconds(str(detail.get("retryDelay", "")))) is not None:
            return stated + 1  # The field is rounded down.
    if re.fullmatch(r"\d{1,12}(\.\d+)?", header := headers.get("retry-after-ms", "")):
        return float(header) / 1000
    if header := headers.get("Retry-After", "").strip():
        if re.fullmatch(r"\d{1,9}(\.\d+)?", header):
            return float(header)
        with suppress(ValueError, OverflowError):
            return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    found = _STATED_DELAY.search(said)
    return seconds(found[1].lower()) if found else quota_wait(headers)
