"""The one classification of errors: Google's shape, OpenAI's and gateways' shape, and HTML pages.

Structured details decide first, then the message (gateways drop details and remap statuses), then the status.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from pipeline.providers.decode import loads
from pipeline.records import Action, Fault
from pipeline.text import one_line

# Each kind has one action. A kind that stops the run comes with its cure.
CURES = {
    "bad_key": "Check the key, and that it belongs to this endpoint; `citewell check` tests it.",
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
    "proxy": "Check the proxy settings in the environment (HTTPS_PROXY, NO_PROXY).",
    "certificate": "Check --base-url, or name your organisation's certificates in SSL_CERT_FILE.",
}
_ACTIONS = {
    **dict.fromkeys(CURES, Action.STOP),
    **dict.fromkeys(("rate_limit", "throttled"), Action.WAIT),
    **dict.fromkeys(("search_refused",), Action.FALL_BACK),
    **dict.fromkeys(("too_long", "bad_request", "too_large"), Action.FAIL),
    **dict.fromkeys(("server_error", "timeout", "network", "bad_response", "empty", "search_error"), Action.RETRY),
}
# Google's ErrorInfo.reason, and the `code` or `type` of other services.
_CODES = {
    "api_key_invalid": "bad_key",
    "invalid_api_key": "bad_key",
    "service_disabled": "permission",
    "api_key_service_blocked": "permission",
    "billing_disabled": "no_credit",
    "insufficient_user_quota": "no_credit",
    "insufficient_quota": "no_credit",
    "model_not_found": "unknown_model",
    "context_length_exceeded": "too_long",
}
_PHRASES = [
    (kind, re.compile(pattern, re.IGNORECASE))
    for kind, pattern in [
        ("bad_key", r"api key (not valid|expired|was reported)|unregistered callers|multiple authentication"),
        ("no_credit", r"credits are depleted|credit balance is too low|额度不足|余额不足"),
        ("spending_cap", r"spending cap"),
        ("location", r"location is not supported|country, region, or territory not supported"),
        ("unknown_model", r"no available channel|无可用渠道|no longer available|model name format|not found for api"),
        ("bad_url", r"not enabled for api version"),
        ("search_refused", r"search.{0,40}(not enabled|not supported|unsupported)"),
        ("too_long", r"token count.{0,20} exceeds|prompt is too long|maximum context length"),
    ]
]
_BAD_SETTING = re.compile(
    r"unknown name|invalid json payload|invalid time range|granularity of nano|thinking|multiple candidates"
    r"|supported range|(is|are) (unsupported|not supported)|generation_?config",
    re.IGNORECASE,
)
_THROTTLED = re.compile(r"exceeded your current quota|resource has been exhausted|quota exceeded|负载已饱和", re.I)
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
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|h|m|s)")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PER_DAY = re.compile(r"per[ _]?day", re.IGNORECASE)
_PER_MINUTE = re.compile(r"per[ _]?min", re.IGNORECASE)


def fault(kind: str, message: str, delay: float | None = None, requests_per_minute: int | None = None) -> Fault:
    return Fault(kind, _ACTIONS[kind], one_line(message, 600), delay, requests_per_minute)


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """`status` may be 200, for an error that a gateway sent as a success."""
    error, is_json = _envelope(body)
    if status == 200 and isinstance(error.get("code"), int):
        status = error["code"]
    details = [detail for detail in _as_list(error.get("details")) if isinstance(detail, dict)]
    said = " ".join([str(error.get("message") or ""), *(str(each["detail"]) for each in details if "detail" in each)])
    message = f"HTTP {status}: {said}" if said.strip() else f"HTTP {status}"
    delay = _delay(details, said, headers)

    quotas = _quotas(details)
    if quotas:
        return _quota_fault(quotas, message, delay)
    codes = [*(each.get("reason") for each in details), error.get("code"), error.get("type")]
    kind = next((_CODES[code] for code in (str(code).lower() for code in codes) if code in _CODES), None)
    if is_json:
        kind = kind or next((kind for kind, phrase in _PHRASES if phrase.search(said)), None)
    if kind is None and (status == 429 or _THROTTLED.search(said)):
        return _quota_fault([], message, delay)
    return fault(kind or _by_status(status, said, is_json), message, delay)


def seconds(text: str) -> float | None:
    """Reads `48s`, `8h26m7.5s` or `20ms`."""
    parts = _DURATION.findall(text)
    return sum(float(number) * _UNITS[unit] for number, unit in parts) if parts else None


def _by_status(status: int, said: str, is_json: bool) -> str:
    if 300 <= status < 400 or (status == 404 and not is_json):
        return "bad_url"
    if status in _STATUSES:
        return _STATUSES[status]
    if 400 <= status < 500:
        return "bad_settings" if _BAD_SETTING.search(said) else "bad_request"
    return "server_error" if status >= 500 else "bad_response"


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
    return [(str(name), int(value) if str(value).isdecimal() else None) for name, value in named]


def _quota_fault(quotas: list[tuple[str, int | None]], message: str, delay: float | None) -> Fault:
    daily = [limit for name, limit in quotas if _PER_DAY.search(name)]
    minute = [(name, limit) for name, limit in quotas if _PER_MINUTE.search(name)]
    # Zero values are left out on the wire, so no allowance looks like every quota exceeded with no limit.
    all_unset = daily and minute and all(limit is None for _, limit in quotas)
    if all_unset or any(limit == 0 for _, limit in quotas) or re.search(r"\blimit: 0\b(?!\.\d)", message):
        return fault("no_quota", message)
    if daily or (not quotas and _PER_DAY.search(message)):
        return fault("daily_quota", message, delay)
    limits = [limit for name, limit in minute if limit and "token" not in name.lower()]
    if delay is None and not quotas:
        return fault("throttled", message)
    return fault("rate_limit", message, delay, min(limits, default=None))


def _delay(details: list[dict[str, Any]], said: str, headers: Mapping[str, str]) -> float | None:
    for detail in details:
        if (stated := seconds(str(detail.get("retryDelay", "")))) is not None:
            return stated + 1  # The field is rounded down.
    if header := headers.get("Retry-After", "").strip():
        if re.fullmatch(r"\d{1,9}(\.\d+)?", header):
            return float(header)
        with suppress(ValueError, OverflowError):
            return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    found = re.search(r"(?:retry|try again) in ([\d.hms]+)", said)
    return seconds(found[1]) if found else None
