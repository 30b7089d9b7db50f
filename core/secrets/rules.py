"""The regular expressions that detect secrets."""

import re
from typing import NamedTuple
lazy import zlib


class _Rule(NamedTuple):
    """One kind of secret.

    `pattern` matches the text to preserve as group 1, followed by the secret. `prefilter` matches a
    superset of that, also in JSON-escaped text, and has no look-around. RE2 can therefore run all
    prefilters in one pass, which is much faster than running a single `pattern`.
    """

    prefilter: str
    pattern: str


_ALPHANUMERIC = "[A-Za-z0-9]"
_TOKEN_CHARACTER = "[A-Za-z0-9_-]"

# A token starts at a word boundary, after an escaped `\n` or a colour code, or after the dash that
# diff and grep put before a line. The empty group is group 1.
_TOKEN_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=[0-9]m)|(?<=[\n0-9]-)|(?<=\A-))()"
# Space-separated prefixes, the characters that follow them, and the minimum count of those.
_TOKEN_FORMATS = (
    ("sk- github_pat_ glpat- pypi-A ya29.", _TOKEN_CHARACTER, 20),
    ("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALPHANUMERIC, 16),
    ("ghp_ gho_ ghu_ ghs_ ghr_ hf_ npm_ gsk_ xai- dop_v1_", _ALPHANUMERIC, 30),
    ("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- hooks.slack.com/services/", "[A-Za-z0-9/-]", 10),
    ("AKIA ASIA", "[A-Z0-9]", 16),
    ("AIza", _TOKEN_CHARACTER, 35),
)
# These prefixes are distinctive enough to match in the middle of a word.
_UNANCHORED_TOKEN = f"(?:sk-ant-api|github_pat_|glpat-|ghp_){_TOKEN_CHARACTER}{{20,}}"
_TOKEN_PREFIX = "|".join(
    re.escape(prefix) for prefixes, _, _ in _TOKEN_FORMATS for prefix in prefixes.split()
)

# The suffixes of variable and field names. A password can be short and contain spaces. A key is
# long and contains none.
_PASSWORD_NAME = r"(?:(?i:pass(?:word|wd|phrase)|[_;]pwd|(?:db|user|admin|smtp|mail)_?pass)|_PASS)"
_KEY_TYPE = "api|access|secret|private|account|auth|encryption|signing|master|license"
_KEY_NAME = rf"(?:(?i:secret|token|(?:{_KEY_TYPE})[_-]?key(?:_base)?)|_KEY)"
_SECRET_NAME = f"(?:{_PASSWORD_NAME}|{_KEY_NAME})"
# Matches the name of a field that contains a secret. Group 1 is set if it is a password.
SECRET_FIELD_PATTERN = re.compile(rf"({_PASSWORD_NAME})\Z|{_KEY_NAME}\Z")
MIN_PASSWORD_LENGTH = 3
MIN_KEY_LENGTH = 8

_ASSIGNMENT = r"""\\*["']?(?:: ?str)? {0,3}(?:[:=]|:=|=>) {0,3}"""
_QUOTE = r"""\\*["']"""
_UNQUOTED = r"""[^\s"'`\\]"""  # one character of an unquoted value
_PLACEHOLDER = r"\$[{(]|\$[A-Za-z_]+(?![\w$!@#%^&*])|%[(s]|[{<]"
_CODE = r"[=:(\[]|[\w.]+[(\[]|(?i:true|false|none|null|yes|str|string|bool)\b"
# A password without digits or quotes, as in YAML or a connection string. It differs from a variable
# in source code, which is followed by more code or has `pass` or `pwd` in its name.
_LETTERS = r"(?!\w{0,40}(?i:pass|pwd))[A-Za-z!@#%^&*+-]{3,200}+"
_PLAIN_PASSWORD = rf"""(?={_LETTERS}(?:[\r\n"']|\\n|\Z))|(?<=\w=)(?={_LETTERS} )"""


def _build_token_rule(prefixes: str, character_class: str, min_length: int) -> _Rule:
    prefix = "|".join(map(re.escape, prefixes.split()))
    token = f"(?:{prefix}){character_class}{{{min_length},}}"
    return _Rule(prefilter=token, pattern=_TOKEN_START + token)


def _build_assignment_rules(
    name: str, min_length: int, excluded: str, plain_value: str = "(?!)"
) -> tuple[_Rule, _Rule]:
    """Build the rules for a quoted and an unquoted value that is assigned to `name`.

    A quoted value cannot contain the characters `excluded`. To leave code such as `token = current`
    readable, an unquoted value must contain a digit, follow an upper-case name as in a .env file,
    or match the look-ahead `plain_value`.
    """
    quoted = rf"(?>(?:(?!\2)(?:\\[^n]|[^{excluded}\\])){{{min_length},400}})(?=\2|(?<=…))"
    is_literal = rf"(?:(?<=[A-Z]=)|(?<=[A-Z]: )|(?={_UNQUOTED}{{0,200}}\d)|{plain_value})"
    unquoted = rf"{_UNQUOTED}{{{min_length},}}(?<![,;)])"
    quoted_rule = _Rule(
        prefilter=name + _ASSIGNMENT + _QUOTE,
        pattern=rf"({name}{_ASSIGNMENT}({_QUOTE}))(?![ ,;)\]]|{_PLACEHOLDER}){quoted}",
    )
    unquoted_rule = _Rule(
        prefilter=rf"{name}{_ASSIGNMENT}\S{{{min_length}}}",
        pattern=rf"({name}{_ASSIGNMENT})(?!{_PLACEHOLDER}|{_CODE}){is_literal}{unquoted}",
    )
    return quoted_rule, unquoted_rule


def _build_option_rule(programs: str, option: str) -> _Rule:
    """Build the rule for the value of `option`, which is a password only for `programs`.

    The command can continue over lines that end in a backslash.
    """
    command = rf"\b(?:{programs})(?:[^\n|;&]|(?<=\\)\n){{0,400}}?\s{option}"
    value = r"""(?:(?<=["'])[^\n"']{1,200}|""" + f"{_UNQUOTED}+)"
    return _Rule(
        prefilter=rf"(?:{programs})(?:.|\\\n)*?{option}",
        pattern=rf"""({command}["']?)(?!{_PLACEHOLDER}){value}""",
    )


RULES = (
    # PEM private keys
    _Rule(
        "PRIVATE KEY[A-Z ]{0,10}-----",
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----)(?s:.*?)(?=-----END|\Z)",
    ),
    # Tokens with a provider's prefix, and JWTs
    *(_build_token_rule(*token_format) for token_format in _TOKEN_FORMATS),
    _Rule(_UNANCHORED_TOKEN, f"(){_UNANCHORED_TOKEN}"),
    _Rule(r"\.eyJ", _TOKEN_START + r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    # Passwords and tokens in URLs
    _Rule(r"://[^\s/:@]*:\S+@", r"""(://[^\s/:@"']{0,100}:)(?!\d+/)[^\s"']{1,200}(?=@)"""),
    _Rule(rf"://{_TOKEN_CHARACTER}{{20,}}@", rf"(://){_TOKEN_CHARACTER}{{20,}}(?=@)"),
    # HTTP headers
    _Rule(
        r"(?i:bearer) +[\w.~+/=-]{16}",
        r"(?ia)((?:\b|(?<=\\n))bearer +)(?=\S*[\d=])[\w.~+/=-]{16,}",
    ),
    _Rule(
        rf"(?i:authorization){_ASSIGNMENT}",
        rf"((?i:authorization){_ASSIGNMENT}(?:{_QUOTE})?(?:[A-Za-z-]+ +|(?={_TOKEN_CHARACTER}*\d)))"
        r"(?=\S{1,200}[\dA-Z=])[A-Za-z0-9_.~+/=:-]{8,}+(?![(\[])",
    ),
    _Rule(r"(?i:cookie): +[\w.-]+=", r"""(?ia)(cookie: +[\w.-]+=)[^\n"'\\]{8,}"""),
    # Assignments
    *_build_assignment_rules(
        _PASSWORD_NAME, MIN_PASSWORD_LENGTH, excluded=r"\n", plain_value=_PLAIN_PASSWORD
    ),
    *_build_assignment_rules(_KEY_NAME, MIN_KEY_LENGTH, excluded=r"\s"),
    # Command-line options
    _Rule(
        f"-{_SECRET_NAME} ",
        rf"""(--(?:[a-z]+-)?{_SECRET_NAME} ["']?)"""
        rf"(?={_UNQUOTED}{{0,200}}\d)(?!-|{_PLACEHOLDER}){_UNQUOTED}{{6,}}",
    ),
    _build_option_rule("curl", r"""(?:-u|--user)[ =]?\\*["']?[A-Za-z0-9_.@-]*:"""),
    _build_option_rule("mysql|mariadb", "-p"),
    _build_option_rule("sshpass|docker login", "-p ?"),
    _build_option_rule("redis-cli", "-a "),
    # The start of a secret at the end of a line that was truncated with an ellipsis
    _Rule(
        rf"""(?:{_TOKEN_PREFIX}|eyJ|://|(?i:bearer) +|{_SECRET_NAME}[\\"' ]*[:=][\\"' ]*)\S*…""",
        rf"((?<![\w-])(?={_TOKEN_PREFIX}|eyJ)|://[^\s/:@]{{0,100}}:(?!\d)"
        rf"|(?i:bearer) +|{_SECRET_NAME}[\"' ]{{0,4}}[:=][\"' ]{{0,4}})[^\s…]{{1,400}}(?=…)",
    ),
)

# A raw or JSON-escaped colour code. `grep --color` can print one in the middle of a secret.
COLOUR_PATTERN = r"(?:\x1b|\\{1,8}u001[bB])\[[0-9;:]*[mK]"
COLOUR_BEFORE_TOKEN_PATTERN = f"{COLOUR_PATTERN}(?={_TOKEN_PREFIX}|eyJ)"

# Matches all text that `mask_text` would change.
PREFILTER_PATTERN = "|".join([*(rule.prefilter for rule in RULES), COLOUR_PATTERN])


def compute_rules_checksum() -> str:
    """Return a checksum that changes whenever a masking pattern does.

    Targets store it with each log, and a log with another checksum is masked and published again.
    The serialization below is therefore a stored format, and must not change.
    """
    rules = ", ".join(
        f"_Rule(sketch={rule.prefilter!a}, pattern={rule.pattern!a})" for rule in RULES
    )
    serialized = f"(({rules}), {COLOUR_PATTERN!a}, {COLOUR_BEFORE_TOKEN_PATTERN!a})"
    return f"{zlib.crc32(serialized.encode()):08x}"
