"""Writing xgrammar's EBNF. An expression is a string; rules are named after their content."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from json.encoder import encode_basestring

EMPTY = '""'


def literal(text: str) -> str:
    """EBNF takes JSON's escapes."""
    return encode_basestring(text)


def sequence(*expressions: str) -> str:
    return " ".join(expression for expression in expressions if expression != EMPTY) or EMPTY


def either(expressions: Iterable[str]) -> str:
    """One of at least one expression."""
    distinct = list(dict.fromkeys(expressions))
    if not distinct:
        raise ValueError("a choice needs an alternative")
    return distinct[0] if len(distinct) == 1 else f"({' | '.join(distinct)})"


def optional(expression: str) -> str:
    return EMPTY if expression == EMPTY else f"({expression})?"


def digest(content: str) -> str:
    return blake2b(content.encode(errors="surrogatepass"), digest_size=6).hexdigest()


class Rules:
    """Named rules. Equal bodies get equal names, so that sets built apart merge without clashing."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self.endings: set[str] = set()
        """Short texts, as written, that finish a patterned string. No search by masks would find them."""
        self.repeatable: set[str] = set()
        """Declared keys that the rules let a model write twice in one object."""

    def add(self, hint: str, body: str, options: str = "") -> str:
        name = f"{hint}_{digest(options + body)}"
        return self.define(name, body, options)

    def apart(self, hint: str, expression: str) -> str:
        """A rule that xgrammar leaves whole. It would copy one that calls no other into its callers."""
        return self.add(hint, f"{expression} {self.add('nothing', EMPTY)}")

    def define(self, name: str, body: str, options: str = "") -> str:
        """Add a rule under a given name, as recursion needs. The name must determine the body."""
        self.definitions[name] = f"{name}[{options}] ::= {body}" if options else f"{name} ::= {body}"
        return name

    def at_most(self, count: int, item: str) -> str:
        """From none to `count` items. xgrammar's own `{0,n}` takes a rule for each, so this pairs them up."""
        if count < 2:
            return optional(item) if count else EMPTY
        if count % 2 == 0:
            return optional(sequence(item, self.at_most(count - 1, item)))
        return sequence(self.at_most(count // 2, self.add("pair", sequence(item, item))), optional(item))

    def merge(self, other: "Rules") -> None:
        self.definitions.update(other.definitions)
        self.endings |= other.endings
        self.repeatable |= other.repeatable

    def use(self, fragment: "Fragment") -> str:
        """Take in a fragment's rules, and give its expression."""
        self.merge(fragment.rules)
        return fragment.expression

    def source(self, root: str) -> str:
        return "\n".join([f"root ::= {root}", *self.definitions.values(), ""])


@dataclass(frozen=True)
class Fragment:
    """An expression with the rules that it refers to. Caches share it: do not add to its rules."""

    expression: str
    rules: Rules
    exact: bool
    """Whether all that it admits is valid. If not, the value is held back until it has been checked."""
