import calendar
import datetime
import ipaddress
import json
import random
import uuid
from functools import cache, partial

import pydantic
import pydantic_core
import pytest
from jsonschema import Draft202012Validator

from tests.grammar.scalars.support import Grammar
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.format_checks import parsed_by
from turnrail.grammar.scalars.formats import FORMATS
from turnrail.grammar.scalars.matching import format_verdict
from turnrail.grammar.scalars.strings import string_fragment

TYPES = {
    "date": datetime.date,
    "time": datetime.time,
    "date-time": pydantic.AwareDatetime,
    "duration": datetime.timedelta,
    "email": pydantic.EmailStr,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "uuid": uuid.UUID,
    "uuid4": pydantic.UUID4,
    "uri": pydantic.AnyUrl,
    "idn-email": pydantic.EmailStr,
    "name-email": pydantic.NameEmail,
    "ipvanyaddress": pydantic.IPvAnyAddress,
    "ipv4interface": ipaddress.IPv4Interface,
    "ipv6interface": ipaddress.IPv6Interface,
    "ipvanyinterface": pydantic.IPvAnyInterface,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipvanynetwork": pydantic.IPvAnyNetwork,
    "multi-host-uri": pydantic_core.MultiHostUrl,
    "base64": pydantic.Base64Bytes,
}
EXAMPLES = {
    "date": ("2024-02-29 2000-02-29 0001-12-31", "2023-02-29 1900-02-29 2024-04-31 0000-01-01 2024-1-1"),
    "time": ("23:59:59Z 08:30:00.125+05:30", "24:00:00Z 23:59:60Z 08:30:00 8:30:00Z"),
    "date-time": (
        "2024-05-01T10:00:00Z 2024-05-01t10:00:00.123456789012z 2024-05-01T10:00:00.5-07:00",
        "2024-05-01T10:00:00 2024-02-30T00:00:00Z",
    ),
    "duration": ("P1D PT1H30M P1Y2M3DT4H5M6S P2W PT1.5S", "P PT 1D P1H P1W1D"),
    "email": ("a@b.co first.last+tag@mail.example.com", "a@b @b.co a..b@c.de a@b.local a@-b.co a@b.c1"),
    "hostname": ("localhost a-1.example.com xn--bcher-kva.de", f"-a.com a_b.com a..b xn--X {'a' * 64}.com"),
    "ipv4": ("0.0.0.0 192.168.1.255", "256.0.0.1 01.2.3.4 1.2.3"),
    "ipv6": (
        ":: ::1 2001:db8::8a2e:370:7334 ::ffff:10.0.0.1 1:2:3:4:5:6:7::",
        "1::2::3 1:2:3:4:5:6:7 12345::",
    ),
    "uuid": ("123E4567-e89b-12d3-a456-426614174000", "123e4567e89b12d3a456426614174000"),
    "uri": (
        "https://u:p@example.com:8080/a%20b?q=1#top urn:isbn:1 mailto:a@b.c file:///x http://[::1]/",
        "example.com /path http:// http://a:70000 http://a/%zz http://1.2.3.999 http://é.com",
    ),
    "uri-reference": ("../a?b #top //host/x https://example.com", "\\a a%2 :a //[1]"),
    "iri": ("https://example.com/é", "é"),
    "uri-template": ("/users/{id}{?q,page:3} {+path*}", "/{id {a-b}"),
    "json-pointer": ("/a/0/b~1c /", "a /a~2"),
    "relative-json-pointer": ("0 1/a 2#", "/a 01 1#/a"),
    "regex": (r"^a+$ [(?P] \\Z", r"(a \p{L} (?<n>a) (?P<n>a) (?i)a a\Z"),
    "idn-email": ("a@b.co δοκιμή@παράδειγμα.gr", "é é@é é@-é.com"),
    "idn-hostname": ("example.com bücher.de 실례.테스트", "-é.de é..de a·l.de 1a.אב"),
    "name-email": ("a@b.co Ann<a@b.co>", "Ann Ann<a> Ann<a@b.co"),
    "ipvanyaddress": ("10.0.0.1 ::1", "10.0.0.1/8"),
    "ipv4interface": ("10.0.0.1/8", "10.0.0.1/33 ::1/64"),
    "ipv4network": ("10.0.0.0/8 10.0.0.0/255.0.0.0 10.0.0.1", "10.0.0.1/8 10.0.0.0/255.0.255.0"),
    "ipvanynetwork": ("10.0.0.0/8 2001:db8::/32", "2001:db8::1/32 ::/129"),
    "multi-host-uri": ("postgres://u:p@a:5432,b:5433/db", "db postgres://a:x/db"),
    "base64": ("YQ== YWI= YWJj+/8A", "YQ Y=== a-_b"),
    "base64url": ("YQ YQ== a-_b", "Y a+/b"),
}


# Random text seldom has these formats.
RARELY_RANDOM = {"idn-hostname", "name-email"}


@cache
def grammar_of(name):
    return Grammar(string_fragment(StringLimits(formats=(name,)), quoted=True, forbidden=()))


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    grammar, (good, bad) = grammar_of(name), map(str.split, EXAMPLES[name])
    assert [
        text for text in good if not (format_verdict(name, text) and grammar.admits(json.dumps(text)))
    ] == []
    assert [text for text in bad if format_verdict(name, text)] == []
    assert not grammar.exact or [text for text in bad if grammar.admits(json.dumps(text))] == []


@pytest.mark.parametrize("name", FORMATS)
def test_what_is_admitted_passes_jsonschema_and_pydantic(name):
    grammar, adapter = grammar_of(name), pydantic.TypeAdapter(TYPES.get(name, str))
    texts = grammar.samples(
        15 if name.startswith("iri") else 60, "ab.@<>" if name == "name-email" else "0299:./@-aT{}"
    )
    passed = [text for text in texts if format_verdict(name, json.loads(text))]
    if grammar.exact:
        assert passed == texts
    else:
        assert len(passed) > (0 if name in RARELY_RANDOM else len(texts) / 2)
    for text in passed:
        Draft202012Validator.FORMAT_CHECKER.check(json.loads(text), name)
        adapter.validate_json(text)


@pytest.mark.parametrize(
    "name", [name for name in EXAMPLES if name in Draft202012Validator.FORMAT_CHECKER.checkers]
)
def test_what_jsonschema_accepts_is_never_said_to_lack_the_format(name):
    chance, examples = random.Random(0), " ".join(EXAMPLES[name]).split()
    texts = []
    for _ in range(30 if name.startswith("iri") else 400):
        text = chance.choice(examples)
        at = chance.randint(0, len(text))
        texts.append(
            text[:at] + chance.choice(["", *"0169tzT:.-+@/%{}_é\n"]) + text[at + chance.randint(0, 1) :]
        )
    conforms = parsed_by(partial(Draft202012Validator.FORMAT_CHECKER.conforms, format=name))
    accepted = {text: conforms(text) for text in dict.fromkeys(texts)}
    assert set(accepted.values()) == {True, False}
    for text, is_accepted in accepted.items():
        if is_accepted:
            assert format_verdict(name, text) is not False, text
        else:
            assert not format_verdict(name, text), text


def test_the_longest_duration_fits_a_timedelta():
    text = "P999999Y999999M999999DT999999H999999M99999999.999999S"
    assert format_verdict("duration", text)
    pydantic.TypeAdapter(datetime.timedelta).validate_python(text)


def test_leap_years():
    assert all(
        format_verdict("date", f"{year:04}-02-29") == calendar.isleap(year) for year in range(1, 10_000)
    )


def test_an_unknown_format_admits_anything():
    assert format_verdict("colour", "?")
    assert grammar_of("colour").exact
