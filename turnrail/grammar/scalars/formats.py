"""String formats: the standard's, and those that pydantic writes into its schemas.

A text has a format if jsonschema's checkers and pydantic's types both accept it. It lacks the format only
if neither they nor the standard do. `a@b` is in between: it passes neither `email` nor `not: email`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import (
    IPv4Interface,
    IPv4Network,
    IPv6Interface,
    IPv6Network,
    ip_address,
    ip_interface,
    ip_network,
)
from uuid import UUID

from pydantic_core import MultiHostUrl, Url

from turnrail.grammar.scalars import format_checks as checks
from turnrail.grammar.scalars.format_checks import Check, parsed_by, stock


@dataclass(frozen=True, slots=True)
class StringFormat:
    pattern: str
    """What the grammar admits, for the whole text."""
    check: Check | None = None
    """The rest of the format, which a small automaton cannot express."""
    lenient: Check | None = None
    """The most lenient checker in common use."""
    standard: str | None = None
    """A pattern for what the standard allows, where that checker refuses some of it."""


_HEX = "[0-9a-fA-F]"

_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURS = "(0[48]|[2468][048]|[13579][26])"  # The multiples of four from 04 to 96, for leap years.
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_DAY}|([0-9]{{2}}{_FOURS}|{_FOURS}00)-02-29)"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_OFFSET = f"([Zz]|[+-]{_CLOCK})"
_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]{{1,24}})?{_OFFSET}"
# RFC 3339 also has leap seconds and a year zero, which Python's types cannot hold.
_ANY_TIME = rf"{_CLOCK}:([0-5][0-9]|60)(\.[0-9]+)?{_OFFSET}"
_ANY_DATE = f"({_DATE}|0000-({_DAY}|02-29))"

# Six digits keep every duration within a timedelta.
_COUNT = "[0-9]{1,6}"
_SECONDS = rf"[0-9]{{1,8}}(\.{_COUNT})?S"
_SPAN = f"T({_COUNT}H({_COUNT}M)?({_SECONDS})?|{_COUNT}M({_SECONDS})?|{_SECONDS})"
_DAYS = f"({_COUNT}Y({_COUNT}M)?({_COUNT}D)?|{_COUNT}M({_COUNT}D)?|{_COUNT}D)"

_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"


def _ipv6() -> str:
    def groups(most: int) -> str:
        return f"({_GROUP}(:{_GROUP}){{0,{most - 1}}})?" if most else ""

    last_two = f"({_GROUP}:{_GROUP}|{_IPV4})"
    shortened = [f"{groups(5 - after)}::({_GROUP}:){{{after}}}{last_two}" for after in range(6)]
    return "|".join([f"({_GROUP}:){{6}}{last_two}", *shortened, f"{groups(6)}::{_GROUP}", f"{groups(7)}::"])


_IPV6 = f"({_ipv6()})"
_IPV4_BLOCK = f"{_IPV4}(/(3[0-2]|[12]?[0-9]|{_IPV4}))?"
_IPV6_BLOCK = f"{_IPV6}(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?"

_BEYOND_ASCII = r"\xa1-\U0010ffff"


def _label(extra: str) -> str:
    return f"[a-zA-Z0-9{extra}]([a-zA-Z0-9{extra}-]*[a-zA-Z0-9{extra}])?"


def _hostname(extra: str = "") -> str:
    return rf"{_label(extra)}(\.{_label(extra)})*"


def _email(extra: str = "") -> str:
    atom = f"[a-zA-Z0-9!#$%&'*+/=?^_`{{|}}~{extra}-]+"
    top_level = f"([a-zA-Z0-9{extra}][a-zA-Z0-9{extra}-]*)?[a-zA-Z{extra}]"
    return rf"{atom}(\.{atom})*@({_label(extra)}\.)+{top_level}"


def _base64(symbols: str, padding: str) -> StringFormat:
    one = f"[a-zA-Z0-9{symbols}]"
    return StringFormat(f"({one}{{4}})*({one}{{2}}(==){padding}|{one}{{3}}={padding})?")


_PORT = "(6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5]?[0-9]{1,4})"
# RFC 3987 allows these in an IRI too, and jsonschema's checker does not.
_HIGHER_PLANES = "".join(rf"\u{{{plane:x}0000}}-\u{{{plane:x}fffd}}" for plane in range(1, 14))
_INTERNATIONAL = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"
_POINTER = "(/([^/~]|~[01])*)*"
_SCHEME = "[a-zA-Z][a-zA-Z0-9+.-]*"


def _uri(extra: str, *, relative: bool) -> str:
    """RFC 3986 or, with `extra` characters, RFC 3987."""

    def character(more: str) -> str:
        return f"([a-zA-Z0-9._~!$&'()*+,;={more}{extra}-]|%{_HEX}{{2}})"

    host = rf"([a-zA-Z0-9._~{extra}-]+|\[[0-9a-fA-F:.]+\])"
    path = f"{character(':@/')}*"
    rooted = f"//(({character(':')}*@)?{host}(:{_PORT}?)?)?(/{path})?|/({character(':@')}{path})?"
    starts = [f"{_SCHEME}:({rooted}|{character(':@')}{path})?"]
    if relative:
        starts += rooted, f"({character('@')}+(/{path})?)?"
    return rf"({'|'.join(starts)})(\?{character(':@/?')}*)?(#{character(':@/?')}*)?"


def _template(prefix_digits: int) -> str:
    """RFC 6570, which allows four digits in a prefix length. jsonschema's checker allows three."""
    name = f"([a-zA-Z0-9_]|%{_HEX}{{2}})+"
    variable = rf"{name}(\.{name})*(:[1-9][0-9]{{0,{prefix_digits - 1}}}|\*)?"
    text = rf"[!#$&-;=?-\[\]_a-z~{_INTERNATIONAL}{_HIGHER_PLANES}]|%{_HEX}{{2}}"
    return rf"({text}|\{{[+#./;?&]?{variable}(,{variable})*\}})*"


def _uuid(version: str, variant: str) -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}"


def _versioned_uuid(version: int) -> StringFormat:
    has_version = parsed_by(lambda text: UUID(text).version == version)
    return StringFormat(_uuid(str(version), "[89abAB]"), lenient=has_version)


def _parsed(pattern: str, parse: Callable[[str], object]) -> StringFormat:
    return StringFormat(pattern, parsed_by(parse), parsed_by(parse))


FORMATS = {
    "date": StringFormat(_DATE, standard=_ANY_DATE),
    "time": StringFormat(_TIME, standard=_ANY_TIME),
    "date-time": StringFormat(f"{_DATE}[Tt]{_TIME}", standard=f"{_ANY_DATE}[Tt]{_ANY_TIME}"),
    "duration": StringFormat(f"P({_DAYS}({_SPAN})?|{_SPAN}|{_COUNT}W)", lenient=stock("duration")),
    "email": StringFormat(_email(), checks.is_email, stock("email")),
    "idn-email": StringFormat(_email(_BEYOND_ASCII), checks.is_email, stock("idn-email")),
    "hostname": StringFormat(_hostname(), checks.is_hostname, stock("hostname")),
    "idn-hostname": StringFormat(_hostname(_BEYOND_ASCII), checks.is_idn_hostname, stock("idn-hostname")),
    "ipv4": StringFormat(_IPV4),
    "ipv6": StringFormat(_IPV6),
    "uuid": StringFormat(_uuid(_HEX, _HEX), lenient=stock("uuid")),
    "uri": StringFormat(_uri("", relative=False), parsed_by(Url), stock("uri")),
    "uri-reference": StringFormat(
        _uri("", relative=True), checks.has_valid_addresses, stock("uri-reference")
    ),
    "iri": StringFormat(_uri(_INTERNATIONAL, relative=False), parsed_by(Url), checks.as_uri(stock("uri"))),
    "iri-reference": StringFormat(
        _uri(_INTERNATIONAL, relative=True), checks.has_valid_addresses, checks.as_uri(stock("uri-reference"))
    ),
    "uri-template": StringFormat(_template(3), lenient=checks.may_be_template, standard=_template(4)),
    "json-pointer": StringFormat(_POINTER),
    # jsonschema refuses a digit after any zero, leading or not.
    "relative-json-pointer": StringFormat(
        f"(0|[1-9]{{1,4}}0?)(#|{_POINTER})",
        lenient=stock("relative-json-pointer"),
        standard=f"(0|[1-9][0-9]*)([+-][1-9][0-9]*)?(#|{_POINTER})",
    ),
    "regex": StringFormat(r"[\s\S]*", checks.is_portable_regex, checks.is_some_regex),
    # The rest are pydantic's.
    **{f"uuid{version}": _versioned_uuid(version) for version in (1, 3, 4, 5, 6, 7, 8)},
    "name-email": StringFormat(
        rf"[^<>\0-\x1f]*<{_email(_BEYOND_ASCII)}>|{_email(_BEYOND_ASCII)}",
        checks.is_named_email,
        checks.is_named_email,
    ),
    "ipvanyaddress": StringFormat(f"{_IPV4}|{_IPV6}", lenient=parsed_by(ip_address)),
    "ipv4interface": _parsed(_IPV4_BLOCK, IPv4Interface),
    "ipv6interface": _parsed(_IPV6_BLOCK, IPv6Interface),
    "ipvanyinterface": _parsed(f"{_IPV4_BLOCK}|{_IPV6_BLOCK}", ip_interface),
    "ipv4network": _parsed(_IPV4_BLOCK, IPv4Network),
    "ipv6network": _parsed(_IPV6_BLOCK, IPv6Network),
    "ipvanynetwork": _parsed(f"{_IPV4_BLOCK}|{_IPV6_BLOCK}", ip_network),
    "multi-host-uri": _parsed(f"{_SCHEME}://[!-~{_BEYOND_ASCII}]+", MultiHostUrl),
    "base64": _base64("+/", padding=""),
    "base64url": _base64(r"_\-", padding="?"),
}
