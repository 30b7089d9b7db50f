"""Detection and comparison of issue ids, such as BUG-1759 and PROJ-42."""

import re
from collections.abc import Iterator

# The id prefixes of the files in `.issues`. They share one sequence of numbers.
ISSUE_TYPES = ("BUG", "FEAT", "ENH", "EPIC")

_ISSUE_ID = r"(?<![A-Za-z0-9])([A-Za-z][A-Za-z0-9]{1,9})-(\d{1,7})(?![A-Za-z0-9]|[.-]\d)"
_UUID_FRAGMENT = r"[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-\d{4}"
# The prefixes of names that have the form of an issue id, such as UTF-8 and SHA-256.
_EXCLUDED_PREFIXES = frozenset(
    """ADR AES AGPL ANSI ARM ASCII BASE BSD CC CP CRC CVE CWE DES EC ECMA ED ERC ES FIPS GB GHSA GMT
    GPL GPT HMAC HTML HTTP IEC IEEE INT IPV ISO JDK JSR KOI LATIN LGPL LLAMA MD MPEG MPL NIST OAUTH
    OPUS PEP PHASE PKCS PSR RAID RFC RGB RS RSA SEV SHA SOC SONNET SSL STEP TIER TLS TOP UCS USB UTC
    UTF WCAG WIN WINDOWS COVID HAIKU CLAUDE GEMINI PYTHON NODE SMOLLM""".split()  # noqa: SIM905
)


def iter_issue_ids(text: str) -> Iterator[tuple[str, bool]]:
    """Yield `(id, is_certain)` for each issue id in `text`, in upper case and without zero padding.

    A lower-case id such as `proj-42` could be an ordinary word and a number, so it is certain only
    if its prefix is in `ISSUE_TYPES`.
    """
    for match in re.finditer(_ISSUE_ID, text):
        prefix = match[1].upper()
        if prefix.rstrip("0123456789") in _EXCLUDED_PREFIXES or not prefix[1].isalpha():
            continue
        with_preceding_text = text[max(0, match.start() - 5) : match.end()]
        if re.fullmatch(_UUID_FRAGMENT, with_preceding_text):
            continue
        is_certain = match[1] == prefix or prefix in ISSUE_TYPES
        yield f"{prefix}-{int(match[2])}", is_certain


def normalize_issue_id(issue_id: str) -> str:
    """Return the comparison key of `issue_id`, which is `10` for `ENH-010`, `enh-10` and `10`.

    A prefix in `ISSUE_TYPES` is removed, because an issue keeps its number when its type changes.
    """
    issue_id = issue_id.strip().upper()
    prefix, _, number = issue_id.rpartition("-")
    if not number.isdecimal():
        return issue_id
    number = number.lstrip("0") or "0"
    if not prefix or prefix in ISSUE_TYPES:
        return number
    return f"{prefix}-{number}"


def is_same_issue(first_id: str, second_id: str) -> bool:
    """Return whether `first_id` and `second_id` refer to the same issue."""
    return normalize_issue_id(first_id) == normalize_issue_id(second_id)
