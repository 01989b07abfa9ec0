"""Hypothesis strategies for JSON Schemas and values."""

from hypothesis import strategies as st

AWKWARD = ["", " ", "0042", "true", "null", "None", '{"k": 1}', "a\nb", '"q"', "é潮🌊", "<|close|>", "a\\b"]
KEYS = ["a", "ab", "b", "path", "first name", 'q"&', "鬒", "x.y/z", "type", "Z"]
FORMATS = ["date", "date-time", "uuid", "email", "uri", "ipv4"]
PATTERNS = ["^[a-z]{2,5}$", r"\d", r"^\w+@\w+$", "^(on|off)", r"\.txt$"]


def _typed(name, required=None, **optional):
    return st.fixed_dictionaries({"type": st.just(name), **(required or {})}, optional=optional)


_LEAVES = st.one_of(
    _typed("string"),
    _typed("string", minLength=st.integers(0, 3), maxLength=st.integers(3, 12)),
    _typed("string", {"pattern": st.sampled_from(PATTERNS)}),
    _typed("string", {"format": st.sampled_from(FORMATS)}),
    _typed("integer", minimum=st.integers(-50, 0), maximum=st.integers(0, 999), multipleOf=st.integers(1, 7)),
    _typed("number", exclusiveMinimum=st.sampled_from([-1.5, 0]), maximum=st.sampled_from([0.5, 1, 1000])),
    _typed("boolean"),
    st.sampled_from([["string", "null"], ["integer", "string"], ["boolean", "null"]]).map(
        lambda t: {"type": t}
    ),
    st.lists(st.sampled_from([*AWKWARD, 1, -2.5, None, [1], {"k": "v"}]), min_size=1, max_size=4).map(
        lambda values: {"enum": values}
    ),
    st.just({"type": "array", "items": {"enum": ["r", "g", "b"]}, "uniqueItems": True}),
    st.just({"$ref": "#/$defs/chain"}),
    st.just({}),
)
_CHAIN = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/chain"}}}


@st.composite
def _objects(draw, children, most=4):
    properties = draw(st.dictionaries(st.sampled_from(KEYS), children, max_size=most))
    schema = {"type": "object", "properties": properties}
    schema["required"] = [key for key in properties if draw(st.booleans())]
    others = draw(st.sampled_from([None, None, False, False, {"type": "integer"}]))
    return schema if others is None else {**schema, "additionalProperties": others}


def _tagged(tag, schema):
    properties = {"kind": {"const": tag}, **schema["properties"]}
    return {**schema, "properties": properties, "required": ["kind", *schema["required"]]}


def _containers(children):
    return st.one_of(
        _objects(children),
        _typed("array", {"items": children}, minItems=st.integers(0, 2), maxItems=st.integers(2, 4)),
        _typed("array", {"prefixItems": st.lists(children, min_size=1, max_size=2), "items": st.just(False)}),
        st.lists(children, min_size=2, max_size=3).map(lambda branches: {"anyOf": branches}),
        st.tuples(_objects(children, 2), _objects(children, 2)).map(
            lambda pair: {"oneOf": [_tagged("one", pair[0]), _tagged("two", pair[1])]}
        ),
    )


def schemas():
    """Object schemas that some value satisfies, fit for a tool or an answer."""
    roots = _objects(st.recursive(_LEAVES, _containers, max_leaves=4), most=8)
    return roots.map(lambda schema: {**schema, "$defs": {"chain": _CHAIN}})


# Few keys and few values, so that the keywords of a tangled schema bear on one another.
_FEW_KEYS = st.sampled_from(["a", "b", "c", "ab"])
_FEW_SCALARS = st.sampled_from([None, True, False, 0, 1, 2, 3, -1, 0.5, 2.5, "", "a", "b", "ab", "abc", "1"])
_TYPES = st.sampled_from(["string", "number", "integer", "boolean", "null", "object", "array"])
_COUNTS = st.integers(0, 3)


def small_values():
    def containers(children):
        return st.lists(children, max_size=3) | st.dictionaries(_FEW_KEYS, children, max_size=3)

    return st.recursive(_FEW_SCALARS, containers, max_leaves=5)


def _some(keywords):
    entries = st.one_of(st.tuples(st.just(name), value) for name, value in keywords.items())
    return st.lists(entries, min_size=1, max_size=4).map(dict)


_ASSERTIONS = {
    "type": _TYPES | st.lists(_TYPES, min_size=1, max_size=3, unique=True),
    "enum": st.lists(small_values(), min_size=1, max_size=4),
    "const": _FEW_SCALARS,
    "pattern": st.sampled_from(["^a", "b$", "^[ab]*$"]),
    "multipleOf": st.sampled_from([2, 3, 0.5]),
    "uniqueItems": st.just(True),
    "required": st.lists(_FEW_KEYS, min_size=1, max_size=2, unique=True),
    "dependentRequired": st.dictionaries(_FEW_KEYS, st.lists(_FEW_KEYS, max_size=2, unique=True), max_size=2),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], _COUNTS),
    **{
        end + noun: _COUNTS
        for end in ("min", "max")
        for noun in ("Length", "Items", "Properties", "Contains")
    },
}


def _applicators(children):
    several = st.lists(children, min_size=1, max_size=3)
    inner = children | st.just({"$ref": "#"})
    return _some(
        {
            **{name: _ASSERTIONS[name] for name in ("type", "required", "minItems", "minProperties")},
            **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
            **dict.fromkeys(["not", "if", "then", "else", "contains", "propertyNames"], children),
            **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], children),
            **dict.fromkeys(["items", "additionalProperties"], inner),
            "properties": st.dictionaries(_FEW_KEYS, inner, min_size=1, max_size=3),
            "patternProperties": st.dictionaries(_ASSERTIONS["pattern"], children, min_size=1, max_size=2),
            "dependentSchemas": st.dictionaries(_FEW_KEYS, children, min_size=1, max_size=2),
        }
    )


def tangled_schemas():
    """Any mixture of the keywords of draft 2020-12. It may be unsatisfiable."""
    return _applicators(st.recursive(_some(_ASSERTIONS) | st.booleans(), _applicators, max_leaves=4))
