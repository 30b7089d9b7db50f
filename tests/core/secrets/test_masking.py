"""The masking rules, on text, nested values and JSON lines."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.secrets import API_KEY, PRIVATE_KEY, SECRET_MARKER, add_secrets
from unspool.core.secrets.json_lines import mask_json_lines
from unspool.core.secrets.masking import MASK, mask_text, mask_value
from unspool.core.secrets.rules import compute_rules_checksum


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("key sk-proj-" + "a1" * 20 + " end", "key [masked] end"),
        ("ghp_" + "x" * 36, "[masked]"),
        ("AKIA" + "A1" * 8, "[masked]"),
        ("postgres://app:hunter2@db/shop", "postgres://app:[masked]@db/shop"),
        ("Authorization: Bearer abcdef0123456789abcd", "Authorization: Bearer [masked]"),
        ("DB_PASSWORD=correcthorse", "DB_PASSWORD=[masked]"),
        ('"api_key": "abcdefghij"', '"api_key": "[masked]"'),
        (
            "-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----",
            "-----BEGIN RSA PRIVATE KEY-----[masked]-----END RSA PRIVATE KEY-----",
        ),
    ],
)
def test_mask_text_replaces_secret(text, expected):
    assert mask_text(text) == expected


@pytest.mark.parametrize(
    "example",
    [
        "POSTGRES_PASSWORD=«a$bcdefgh»",
        "ADMIN_PASSWORD=«abcdefgh&tail99» make",
        "DB_PASSWORD=«abc1»",
        "DB_PASS=«hunter» python migrate.py",
        "MYSQL_PWD=«hunter»",
        "Server=db;Pwd=«hunter2»",
        "SECRET_KEY_BASE=«abcdefghij»",
        "OPENAI_KEY=«abcdefghij»",
        "  POSTGRES_PASSWORD: «postgres»",
        "password: «hunter2$x»",
        "db:\n  password: «correcthorse»\n  user: app",
        "psql 'host=db password=«hunter» user=app'",
        'SECRET_KEY = "«dj$x9!z<(k2»"',
        'SECRET_KEY: str = "«abcdefghij»"',
        "DJANGO_SECRET_KEY='«abcdefgh$k2»'",
        'PASSWORD="«correct horse battery»" run',
        'PASSWORD="«correct hor…»',
        '{"password": "«a\\"b c»", "user": "x"}',
        '{\\"password\\": \\"«a b c»\\", \\"user\\": \\"x\\"}',
        "'password' => '«hunter»'",
        "Authorization: Token «abcd0123abcd»",
        "Authorization: Basic «YWRtaW46YWRtaW4=»",
        '{"authorization": "«0123abcd0123»"}',
        "Cookie: session=«abcdefgh; other=1»",
        "postgres://app:«ab/c@d+9»@db/x",
        "https://«0123456789abcdef0123456789»@example.com/x.git",
        "curl -s \\\n  -u admin:«hunter» https://example.com",
        "mysql -u root -p«hunter» shop",
        "sshpass -p '«two words»' ssh box",
        "redis-cli -a «hunter» ping",
        "deploy --password «hunter2»",
    ],
)
def test_masking_covers_entire_secret(example):
    """The secret in each `example` is between « and »."""
    prefix, secret, suffix = example.replace("»", "«").split("«")
    text = prefix + secret + suffix
    expected = prefix + MASK + suffix
    assert mask_text(text) == expected
    assert json.loads(mask_json_lines(json.dumps([text]).encode())) == [expected]


@pytest.mark.parametrize(
    "code",
    [
        "token = read_token(path)",
        "token: RefreshToken",
        "input_tokens: 123456789",
        "password = os.environ['DB_PASSWORD']",
        "task-runner-with-a-long-descriptive-name",
        "https://example.com:8080/a@b",
        "token = tokens[0]",
        "if password == other1: pass",
        "connect(password=password, user=user)",
        "DB_PASSWORD=$DB_PASSWORD TOKEN=${TOKEN_1}",
        'PASSWORD="$PASSWORD"',
        'SECRET_KEY=os.environ["SECRET_KEY"]',
        "DB_PASSWORD: str",
        "self.password = password\nPassword: must be long",
        "USE_PASSWORD=false",
        'getpass("Password: ") + read("x")',
        'PRIMARY_KEY = "id"',
        "PWD=/home/dev/shop1 OLDPWD=/home/dev/2",
        "first_pass = 100",
        "http://localhost:4873/@scope/name",
        "docker run -u 1000:1000 -p 80:80 nginx",
        "mysql -u root -p shop",
        "Authorization: Bearer $TOKEN",
        "authorization = build_header1(user)",
    ],
)
def test_mask_text_preserves_code(code):
    assert mask_text(code) == code


def test_mask_value_detects_secret_by_field_name():
    value = [{"password": "swordfish", "note": "swordfish"}]
    assert mask_value(value) == [{"password": MASK, "note": "swordfish"}]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_masked_transcript_is_valid_json_lines(agent, request):
    session = add_secrets(request.getfixturevalue(agent)())
    original = session.path.read_bytes()
    masked = mask_json_lines(original)
    assert SECRET_MARKER.encode() not in masked
    assert len([json.loads(line) for line in masked.splitlines()]) == original.count(b"\n")


def test_rules_checksum_is_stable():
    """A new checksum makes each machine publish all its logs again. Update it only with a rule."""
    assert compute_rules_checksum() == "19552077"


SECRETS = [
    API_KEY,
    "ghp_" + "a" * 36,
    "AKIA" + "A" * 16,
    "eyJabcdefghi.eyJabcdefghi.abcdefghi",
    PRIVATE_KEY,
    "abc12345" * 2,
]
NAMES = ["password", "API_KEY", "token", "DB_PASS", "user"]
PREFIXES = ["--token ", "Bearer ", "://", "sk-", "Authorization: ", "Cookie: "]
COMMAND_PARTS = ["curl ", "-u ", "mysql ", "-p"]
SEPARATORS = ["\x1b[m", "\\u001b[31m", *" \n\"'\\=:@…é$/"]
FRAGMENTS = st.sampled_from(SECRETS + NAMES + PREFIXES + COMMAND_PARTS + SEPARATORS)
TEXTS = st.lists(FRAGMENTS, max_size=8).map("".join)


@given(st.dictionaries(TEXTS | st.just("password"), TEXTS | st.lists(TEXTS)), st.booleans())
def test_prefilter_has_no_false_negatives(record, ensure_ascii):
    line = json.dumps(record, ensure_ascii=ensure_ascii).encode()
    assert json.loads(mask_json_lines(line)) == mask_value(record)
