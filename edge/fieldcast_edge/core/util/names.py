"""Validation and fuzzy matching of names."""

import re
import unicodedata
from collections.abc import Iterable

NAME_RULE = "1 to 64 letters, digits, spaces, '_', '-' or '.', starting with a letter or digit"

_NAME_PATTERN = re.compile(r"[^\W_][\w .-]{0,63}")


def is_valid_name(text: str) -> bool:
    """Return True if `text` follows `NAME_RULE`.

    Station, zone and model names must, because they become MQTT topic levels and file names.
    """
    if not text.isascii():
        # Hindi and Thai write vowels as combining marks, which `\w` does not match. Accents that
        # have a composed form must use it, so that one name cannot have two spellings.
        if not unicodedata.is_normalized("NFC", text):
            return False
        text = text[:1] + "".join(
            "_" if unicodedata.category(character) in ("Mn", "Mc") else character
            for character in text[1:]
        )
    return _NAME_PATTERN.fullmatch(text) is not None


def normalize_name(text: str) -> str:
    """Compose accents (Unicode NFC), so that a name has one spelling on every system."""
    return unicodedata.normalize("NFC", text)


def find_closest_match(word: str, choices: Iterable[str], cutoff: float = 0) -> str | None:
    """Return the choice most similar to `word`, ignoring case.

    Returns None if no choice has a similarity of at least `cutoff`, on a scale from 0 to 1.
    """
    from difflib import get_close_matches  # only error messages need it, so import it lazily

    choice_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), choice_by_lowercase, n=1, cutoff=cutoff)
    return choice_by_lowercase[matches[0]] if matches else None
