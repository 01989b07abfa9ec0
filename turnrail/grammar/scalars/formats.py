"""String formats. Each admits only what jsonschema's checkers and pydantic's types both accept."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv6Address

from pydantic_core import Url

from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.patterns import parse_pattern


@dataclass(frozen=True, slots=True)
class Format:
    pattern: str
    """For the whole text."""
    check: Callable[[str], bool] | None = None
    """What a small automaton cannot say."""


_HEX = "[0-9a-fA-F]"

_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURS = "(0[48]|[2468][048]|[13579][26])"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_DAY}|([0-9]{{2}}{_FOURS}|{_FOURS}00)-02-29)"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]{{1,9}})?(Z|[+-]{_CLOCK})"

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


_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"
_ATOM = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
_MAIL_LABEL = "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"
_RESERVED_DOMAINS = ("arpa", "invalid", "local", "localhost", "onion", "test")
_PORT = "(6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5]?[0-9]{1,4})"
_INTERNATIONAL = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"
_POINTER = "(/([^/~]|~[01])*)*"


def _uri(extra: str, *, relative: bool) -> str:
    """RFC 3986 or, with `extra` characters, RFC 3987."""

    def character(more: str) -> str:
        return f"([a-zA-Z0-9._~!$&'()*+,;={more}{extra}-]|%{_HEX}{{2}})"

    host = rf"([a-zA-Z0-9._~{extra}-]+|\[[0-9a-fA-F:.]+\])"
    path = f"{character(':@/')}*"
    rooted = f"//(({character(':')}*@)?{host}(:{_PORT}?)?)?(/{path})?|/({character(':@')}{path})?"
    starts = [f"[a-zA-Z][a-zA-Z0-9+.-]*:({rooted}|{character(':@')}{path})?"]
    if relative:
        starts += rooted, f"({character('@')}+(/{path})?)?"
    return rf"({'|'.join(starts)})(\?{character(':@/?')}*)?(#{character(':@/?')}*)?"


def _template() -> str:
    name = f"([a-zA-Z0-9_]|%{_HEX}{{2}})+"
    variable = rf"{name}(\.{name})*(:[1-9][0-9]{{0,2}}|\*)?"
    text = rf"[!#$&(-;=?-\[\]_a-z~{_INTERNATIONAL}]|%{_HEX}{{2}}"
    return rf"({text}|\{{[+#./;?&]?{variable}(,{variable})*\}})*"


def _uuid(version: str = _HEX, variant: str = _HEX) -> Format:
    return Format(f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}")


def _succeeds(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except (ValueError, BadPattern):
        return False
    return True


def _is_hostname(text: str) -> bool:
    return len(text) <= 253 and all(len(label) <= 63 for label in text.split("."))


def _is_email(text: str) -> bool:
    name, _, domain = text.lower().partition("@")
    labels = domain.split(".")
    if labels[-1] in _RESERVED_DOMAINS or any(label[2:4] == "--" and label[:2] != "xn" for label in labels):
        return False
    return (
        len(name) <= 64 and len(text) <= 254 and _is_hostname(domain) and _succeeds(Url, "http://" + domain)
    )


def _is_reference(text: str) -> bool:
    return all(_succeeds(IPv6Address, address) for address in re.findall(r"\[(.*)\]", text))


FORMATS = {
    "date": Format(_DATE),
    "time": Format(_TIME),
    "date-time": Format(f"{_DATE}T{_TIME}"),
    "duration": Format(f"P({_DAYS}({_SPAN})?|{_SPAN}|{_COUNT}W)"),
    "email": Format(rf"{_ATOM}(\.{_ATOM})*@({_MAIL_LABEL}\.)+([a-zA-Z0-9]+-*)*[a-zA-Z]", _is_email),
    "hostname": Format(rf"{_LABEL}(\.{_LABEL})*", _is_hostname),
    "ipv4": Format(_IPV4),
    "ipv6": Format(_ipv6()),
    "uuid": _uuid(),
    **{f"uuid{version}": _uuid(version, "[89abAB]") for version in "1345678"},
    "uri": Format(_uri("", relative=False), lambda text: _succeeds(Url, text)),
    "uri-reference": Format(_uri("", relative=True), _is_reference),
    "iri": Format(_uri(_INTERNATIONAL, relative=False), lambda text: _succeeds(Url, text)),
    "iri-reference": Format(_uri(_INTERNATIONAL, relative=True), _is_reference),
    "uri-template": Format(_template()),
    "json-pointer": Format(_POINTER),
    # jsonschema refuses a digit after any zero, leading or not.
    "relative-json-pointer": Format(f"(0|[1-9]{{1,4}}0?)(#|{_POINTER})"),
    "regex": Format(r"[\s\S]*", lambda text: _succeeds(parse_pattern.__wrapped__, text)),
}
