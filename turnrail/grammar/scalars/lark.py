"""Reading the Lark grammar of a free-text tool: rules, terminals, `%import common` and `%ignore`."""

import json
import re
from time import thread_time

from turnrail.grammar.scalars.characters import ANY, Chars
from turnrail.grammar.scalars.expression import (
    QUANTIFIERS,
    Anchor,
    Backreference,
    BadPattern,
    Boundary,
    Choice,
    Look,
    Node,
    Repeat,
    Rule,
    Sequence,
    TooSlow,
    any_of,
    descendants,
    in_order,
    one_of,
)
from turnrail.grammar.scalars.patterns import MAX_NESTING, parse_pattern

MAX_LENGTH = 65_536
_SECONDS = 2.0

_TOKEN = re.compile(
    r"""(?P<space>[ \t\r]+|\\\r?\n|(?://|\#)[^\n]*)|(?P<newline>\n)
    |(?P<string>"(?:[^"\\\n]|\\.)*"i?)|(?P<regex>/(?:[^/\\]|\\.)+/[imsux]*)
    |(?P<name>[A-Za-z_]\w*(?:-\w+)*)|(?P<number>[0-9]{1,9})|(?P<mark>%\w+|->|\.\.|.)""",
    re.VERBOSE | re.ASCII,
)

_DECIMAL = r"([0-9]+\.[0-9]*|\.[0-9]+)"
_EXPONENT = "[eE][+-]?[0-9]+"
_FLOAT = f"([0-9]+{_EXPONENT}|{_DECIMAL}({_EXPONENT})?)"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "_EXP": _EXPONENT,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": f"{_FLOAT}|[0-9]+",
    "SIGNED_NUMBER": f"[+-]?({_FLOAT}|[0-9]+)",
    "ESCAPED_STRING": r'"([^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[a-zA-Z]",
    "WORD": "[a-zA-Z]+",
    "CNAME": "[a-zA-Z_][a-zA-Z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
    "SQL_COMMENT": "--.*",
}

_IGNORED = "%IGNORED"  # The rule for all that `%ignore` lists. No name in a grammar can look like this.


def parse_lark(source: str) -> dict[str, Node]:
    """The rules and terminals by name, with what is ignored written after each lexeme."""
    if len(source) > MAX_LENGTH:
        raise BadPattern(f"the grammar is longer than {MAX_LENGTH} characters")
    return _LarkReader(source).read()


def _is_terminal(name: str) -> bool:
    return name.lstrip("_%")[:1].isupper()


class _LarkReader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._deadline = thread_time() + _SECONDS
        self._tokens: list[re.Match[str]] = []
        for token in _TOKEN.finditer(source + "\n"):
            if token[0] == '"':  # A quote is a token of its own only where no string matched.
                self._tokens.append(token)
                self._at = len(self._tokens)
                raise self._error("a string is not closed")
            while token[0] == "|" and self._tokens and self._tokens[-1][0] == "\n":
                self._tokens.pop()  # A line that begins with `|` continues the definition above.
            if token.lastgroup != "space":
                self._tokens.append(token)
        self._at = 0
        self._rules: dict[str, Node] = {}
        self._ignored: list[Node] = []
        self._has_ignore = any(token[0] == "%ignore" for token in self._tokens)

    def read(self) -> dict[str, Node]:
        while self._at < len(self._tokens):
            if self._take("%import"):
                self._import()
            elif self._take("%ignore"):
                self._ignored.append(self._choice(0, terminal=True))
            elif self._peek() != "\n":
                self._definition()
            self._expect("newline", "the end of the line")
        if self._ignored:
            self._rules[_IGNORED] = Repeat(Choice(tuple(self._ignored)), 0, None)
        for node in descendants(Sequence((Rule("start"), *self._rules.values()))):
            if isinstance(node, Rule) and node.name not in self._rules:
                raise BadPattern(f"the grammar does not define '{node.name}'")
        return self._rules

    def _peek(self) -> str:
        return self._tokens[self._at][0] if self._at < len(self._tokens) else "\n"

    def _kind(self) -> str | None:
        return self._tokens[self._at].lastgroup if self._at < len(self._tokens) else None

    def _take(self, text: str) -> bool:
        found = self._peek() == text
        if found:
            self._at += 1
        return found

    def _error(self, problem: str) -> BadPattern:
        offset = self._tokens[min(self._at, len(self._tokens) - 1)].start()
        line = self._source.count("\n", 0, offset) + 1
        return BadPattern(f"line {line}: {problem}")

    def _expect(self, kind: str, description: str = "") -> str:
        """Take a token of a kind such as "name", or a mark such as ":"."""
        text = self._peek()
        if kind != (text if self._kind() == "mark" else self._kind()):
            raise self._error(f"expected {description or repr(kind)}, not {text[:40]!r}")
        self._at += 1
        return text

    def _define(self, name: str, node: Node) -> None:
        if name in self._rules:
            raise self._error(f"'{name}' is defined twice")
        self._rules[name] = node

    def _import(self) -> None:
        if not self._take("common"):
            raise self._error("only 'common' can be imported")
        if self._take("("):
            names = [self._expect("name", "a name")]
            while self._take(","):
                names.append(self._expect("name", "a name"))
            self._expect(")")
            imports = [(name, name) for name in names]
        else:
            self._expect(".")
            name = self._expect("name", "a name")
            imports = [(name, self._expect("name", "a name") if self._take("->") else name)]
        for name, alias in imports:
            if name not in _COMMON:
                raise self._error(f"'common' has no '{name}'")
            self._define(alias, parse_pattern(_COMMON[name]))

    def _definition(self) -> None:
        # These marks and priorities shape a parse tree, not the language.
        self._take("!")
        self._take("?")
        name = self._expect("name", "a rule, a terminal, %import or %ignore")
        if self._take("."):
            self._take("-")
            self._expect("number", "a priority")
        self._expect(":")
        self._define(name, self._choice(0, _is_terminal(name)))

    def _choice(self, depth: int, terminal: bool) -> Node:
        if depth > MAX_NESTING:
            raise self._error(f"groups nested more than {MAX_NESTING} deep")
        choices = []
        while True:
            items = []
            while self._peek() not in ("|", ")", "]", "->", "\n"):
                items.append(self._repeated(self._atom(depth, terminal)))
            if self._take("->"):
                self._expect("name", "an alias")
            choices.append(in_order(items))
            if not self._take("|"):
                return any_of(choices)

    def _repeated(self, item: Node) -> Node:
        most: int | None
        if self._peek() in QUANTIFIERS:
            least, most = QUANTIFIERS[self._expect(self._peek())]
        elif self._take("~"):
            least = self._number()
            most = self._number() if self._take("..") else least
        elif self._take("{"):
            least = most = 0 if self._peek() == "," else self._number()
            if self._take(","):
                most = None if self._peek() == "}" else self._number()
            self._expect("}")
        else:
            return item
        if most is not None and most < least:
            raise self._error("counts out of order")
        return Repeat(item, least, most)

    def _number(self) -> int:
        return int(self._expect("number", "a count"))

    def _atom(self, depth: int, terminal: bool) -> Node:
        for opener, closer in "()", "[]":
            if self._take(opener):
                item = self._choice(depth + 1, terminal)
                self._expect(closer)
                return item if opener == "(" else Repeat(item, 0, 1)
        if self._kind() == "string":
            lexeme = self._string()
        elif self._kind() == "regex":
            source, _, flags = self._peek()[1:].rpartition("/")
            lexeme = self._pattern(source, flags)
            self._at += 1
        else:
            name = self._expect("name", "a name, a string or a regex")
            if not _is_terminal(name):
                if terminal:
                    raise self._error(f"a terminal cannot use the rule '{name}'")
                return Rule(name)
            lexeme = Rule(name)
        return Sequence((lexeme, Rule(_IGNORED))) if self._has_ignore and not terminal else lexeme

    def _string(self) -> Node:
        flags = "i" if self._peek().endswith("i") else ""
        text = self._text()
        if not self._take(".."):
            return self._pattern(re.escape(text), flags)
        last = self._text()
        if len(text) != 1 or len(last) != 1 or text > last:
            raise self._error("a range goes from one character up to another")
        return one_of(Chars.between(ord(text), ord(last)) & ANY)

    def _text(self) -> str:
        # Lark's strings are JSON's, except that they have `\xHH` and an unknown escape keeps its backslash.
        def as_json(escape: re.Match[str]) -> str:
            if escape[1]:
                return r"\u00" + escape[1]
            return escape[0] if escape[2] in '"\\/bfnrtu' else "\\" + escape[0]

        written = self._expect("string", "a string").removesuffix("i")
        try:
            return str(json.loads(re.sub(r"\\(?:x([0-9a-fA-F]{2})|(.))", as_json, written), strict=False))
        except ValueError:
            raise self._error("a string holds a bad escape") from None

    def _pattern(self, source: str, flags: str) -> Node:
        if thread_time() > self._deadline:
            raise TooSlow("the grammar is too costly to read")
        try:
            node = parse_pattern(source, flags, posix=True)
        except BadPattern as problem:
            raise self._error(f"in /{source[:40]}/: {problem}") from None
        if any(isinstance(part, Anchor | Look | Boundary | Backreference) for part in descendants(node)):
            raise self._error("a terminal cannot hold an anchor, a lookaround or a backreference")
        return node
