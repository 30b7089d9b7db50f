"""Normalise text to index terms. Documents and queries both pass through this module.

Tantivy only splits on spaces. Folding here, with byte operations on the full text, is 1.5 times as
fast as Tantivy's filters, and also handles colour codes, CJK text and camelCase identifiers.
"""

import codecs
import re
import string
import unicodedata
from functools import lru_cache

from unspool.core.common.text import COLOUR_CODE

MAX_WORD_BYTES = 130  # admits a SHA-512 in hex, and excludes most base64 data
FLAG_TOKEN = "-"  # the token that precedes a word written as a command-line flag, ` -word`

# Scripts without spaces between words, and emoji. Each of their characters is indexed as a word.
# The pattern takes milliseconds to compile, so that is left to the first non-ASCII character.
_UNSPACED_SCRIPT = (
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U0001f000-\U0003ffff]"
)
_LETTERS_WITHOUT_DECOMPOSITION = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
)
_FLAG_DASH = re.compile(rb"-(?<= -)(?=[A-Za-z])")
_FLAG_BYTE = 0xFF  # replaces a flag's dash while other punctuation is removed; invalid in UTF-8
_SPACE = ord(" ")


def _build_word_table() -> bytes:
    """Return the translation that lowers ASCII letters and turns punctuation into spaces."""
    table = bytearray(b" " * 128 + bytes(range(128, 256)))
    for character in string.ascii_letters + string.digits:
        table[ord(character)] = ord(character.lower())
    table[_FLAG_BYTE] = ord(FLAG_TOKEN)
    return bytes(table)


def _build_class_table() -> bytes:
    """Return the translation of each byte to its class: `a`, `A`, `0`, or a space for the rest."""
    table = bytearray(b" " * 256)
    for characters in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
        for character in characters:
            table[ord(character)] = ord(characters[0])
    return bytes(table)


_WORD_TABLE = _build_word_table()
_CLASS_TABLE = _build_class_table()
# In the output of `_CLASS_TABLE`, an identifier from its first change of case to its end.
_CASE_CHANGE = re.compile(rb"A(?:(?<=aA)|(?<=[A0]A)(?=aa))[aA0]*")
_IDENTIFIER_PART = re.compile(r"[A-Z]{2,}(?![a-z]{2})[a-z]?\d*|[A-Z]?[a-z]+\d*|[A-Z]\d*|\d+")
_MAX_IDENTIFIER_BYTES = 64


@lru_cache(maxsize=8192)
def fold_character(character: str) -> str:
    """Return `character` without case and accents, or a space if it cannot be part of a word."""
    category = unicodedata.category(character)
    if category == "Mn":  # a combining accent
        return ""
    is_unspaced = not character.isascii() and re.match(_UNSPACED_SCRIPT, character)
    if is_unspaced and (category[0] in "LN" or character >= "\U0001f000"):
        return f" {character} "
    if category[0] not in "LNM":
        return " "
    decomposed = unicodedata.normalize("NFKD", character).casefold()
    unaccented = "".join(part for part in decomposed if unicodedata.category(part) != "Mn")
    return unaccented.translate(_LETTERS_WITHOUT_DECOMPOSITION)


def _fold_non_ascii(error: UnicodeError) -> tuple[bytes, int]:
    """Fold one run of non-ASCII characters. As a codec error handler, it never sees ASCII text."""
    assert isinstance(error, UnicodeEncodeError)
    characters = unicodedata.normalize("NFC", error.object[error.start : error.end])
    return "".join(map(fold_character, characters)).encode(), error.end


codecs.register_error("unspool-fold", _fold_non_ascii)


def _encode_folded(text: str) -> bytes:
    """Return `text` as bytes, with colour codes removed, non-ASCII folded and flags marked."""
    if "\x1b" in text:
        text = COLOUR_CODE.sub("", text)
    return _FLAG_DASH.sub(b"\xff ", text.encode("ascii", "unspool-fold"))


def tokenize_text(text: str) -> list[str]:
    """Return the index terms of `text`, in order."""
    words = _encode_folded(text).translate(_WORD_TABLE).decode().split()
    return [word for word in words if len(word.encode()) < MAX_WORD_BYTES]


def split_identifier(identifier: str) -> list[str]:
    """Return the parts of a camelCase `identifier`, in lower case."""
    return [part.lower() for part in _IDENTIFIER_PART.findall(identifier)]


@lru_cache(maxsize=16384)
def _expand_identifier(identifier: bytes) -> bytes:
    """Return the parts and suffixes: `getUserById` gives `get user by id userbyid byid`."""
    if len(identifier) > _MAX_IDENTIFIER_BYTES:
        return b""
    parts = split_identifier(identifier.decode())
    suffixes = ["".join(parts[start:]) for start in range(1, len(parts) - 1)]
    return " ".join(parts + suffixes).encode()


def build_index_text(text: str) -> str:
    """Return the terms of `text` in order, then the parts of its identifiers, space-separated."""
    encoded = _encode_folded(text)
    classes = encoded.translate(_CLASS_TABLE)
    words = encoded.translate(_WORD_TABLE)
    if b"A" not in classes:
        return words.decode()
    find_previous = classes.rfind
    identifiers = {  # a dict, to remove duplicates and preserve the order
        encoded[find_previous(_SPACE, 0, start) + 1 : end]: None
        for start, end in map(re.Match.span, _CASE_CHANGE.finditer(classes))
    }
    return b" ".join([words, *map(_expand_identifier, identifiers)]).decode()
