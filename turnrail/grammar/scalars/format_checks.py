"""The parts of a format that its pattern cannot say, judged by the libraries that clients use."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from ipaddress import IPv6Address

import email_validator
import idna
from jsonschema import Draft202012Validator
from pydantic.networks import validate_email

from turnrail.grammar.scalars.patterns import MAX_LENGTH, parse_pattern

Check = Callable[[str], bool]

_MAX_HOSTNAME, _MAX_LABEL = 253, 63  # RFC 1035
_MAX_ADDRESS, _MAX_MAILBOX = 254, 64  # RFC 5321
_MAX_TEMPLATE = 8_192
_MAX_WIDE_RANGES = 64

# The group catches what only Python has. Other escapes and classes are matched so as to skip their insides.
_REGEX_PIECE = re.compile(r"(?s)(\\[aAZUN]|\(\?P|\(\?[a-zA-Z]+\))|\\.|\[(?:[^\]\\]|\\.)*\]")

# `re` warns of patterns such as `[[a]`. Here they are a model's text, so the warning is of no use to anyone.
warnings.filterwarnings("ignore", category=FutureWarning, module=re.escape(__name__))


def parsed_by(parse: Callable[[str], object]) -> Check:
    """The texts for which a parser neither raises nor returns False."""

    def check(text: str) -> bool:
        try:
            return parse(text) is not False
        except Exception:  # Given odd text, these libraries raise much more than they document.
            return False

    return check


def stock(name: str) -> Check:
    """jsonschema's own checker."""
    return parsed_by(lambda text: Draft202012Validator.FORMAT_CHECKER.conforms(text, name))


def as_uri(check: Check) -> Check:
    """An IRI is a URI in which any other character stands for its escape.

    jsonschema's checker for IRIs is not used: it runs a general parser, which takes seconds on a long text.
    """
    return lambda text: check(re.sub(r"[^\0-\x9f]", "%80", text))


def may_be_template(text: str) -> bool:
    """jsonschema's checker takes quadratic time, so a very long text is left in doubt."""
    return len(text) > _MAX_TEMPLATE or stock("uri-template")(text)


def has_valid_addresses(reference: str) -> bool:
    return all(map(parsed_by(IPv6Address), re.findall(r"\[(.*)\]", reference)))


def is_hostname(text: str) -> bool:
    labels = text.lower().split(".")
    if len(text) > _MAX_HOSTNAME or any(len(label) > _MAX_LABEL for label in labels):
        return False
    return all(parsed_by(idna.decode)(label) for label in labels if label.startswith("xn--"))


@parsed_by
def is_idn_hostname(text: str) -> bool:
    if len(text) > _MAX_HOSTNAME or (encoded := idna.encode(text)).endswith(b"."):
        return False
    # Once one label runs from right to left, the rule on directions binds all of them (RFC 5893).
    labels = idna.decode(encoded).split(".")
    if any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for label in labels for letter in label):
        return all(idna.check_bidi(label, check_ltr=True) for label in labels)
    return True


@parsed_by
def is_email(text: str) -> object:
    """As pydantic's `EmailStr` judges it, with the standard's limit on the mailbox. No name is looked up."""
    fits = len(text) <= _MAX_ADDRESS and len(text.rpartition("@")[0]) <= _MAX_MAILBOX
    return fits and email_validator.validate_email(text, check_deliverability=False)


is_named_email = parsed_by(validate_email)
_is_python_regex = parsed_by(re.compile)
_is_readable_regex = parsed_by(parse_pattern.__wrapped__)  # Uncached: a model's text must evict no pattern.


def _is_cheap_to_compile(text: str) -> bool:
    """`re` takes milliseconds over each range that reaches far past Latin-1."""
    return len(text) <= MAX_LENGTH and len(re.findall(r"-(?:[^\0-\xff]|\\[uUN])", text)) <= _MAX_WIDE_RANGES


def is_portable_regex(text: str) -> bool:
    """Whether ECMA-262 and Python both read it."""
    if not _is_cheap_to_compile(text) or not _is_readable_regex(text):
        return False
    return not any(_REGEX_PIECE.findall(text)) and _is_python_regex(text)


def is_some_regex(text: str) -> bool:
    return not _is_cheap_to_compile(text) or _is_readable_regex(text) or _is_python_regex(text)
