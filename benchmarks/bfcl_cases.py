"""Single-turn cases of the Berkeley Function Calling Leaderboard, and what makes a reply to one right.

The data is the Gorilla project's (UC Berkeley, Apache-2.0), and is read from its `bfcl-eval` package.
The scoring follows its rules but is not its code, so the figures are not leaderboard scores.
"""

import json
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass

from benchmarks.model_server import ROOT

CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")

_VERSION = "2026.3.23"
_WHEEL = ROOT / ".cache" / "bfcl" / f"bfcl_eval-{_VERSION}-py3-none-any.whl"
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    body: dict
    truth: list
    """For each call that is wanted: `{name: {key: [each value that is right]}}`."""


def cases(category, parity, count):
    """`count` cases spread evenly over the file, since neighbours share a subject."""
    name = f"BFCL_v4_{category}.json"
    answers = [] if category == "irrelevance" else _rows(f"possible_answer/{name}")
    truth = {row["id"]: row["ground_truth"] for row in answers}
    rows = [row for row in _rows(name) if int(row["id"].split("_")[-1]) % 2 == (parity == "odd")]
    for row in rows[:: max(1, len(rows) // count)][:count]:
        body = {"messages": row["question"][0], "tools": [_tool(function) for function in row["function"]]}
        yield Case(row["id"], category, body, truth.get(row["id"], []))


def is_right(calls, truth):
    """Whether these are the wanted calls, in any order."""
    if not calls or len(calls) != len(truth):
        return len(calls) == len(truth)
    return any(
        calls[0]["name"] == _allowed_name(name)
        and _same(calls[0].get("arguments"), arguments)
        and is_right(calls[1:], truth[:position] + truth[position + 1 :])
        for position, wanted in enumerate(truth)
        for name, arguments in wanted.items()
    )


def right_values(calls, truth):
    """For each call, given as its name and its values by path: whether each value is right.

    Each call is held to the nearest wanted call. One to a function that is not wanted gets None.
    """
    wanted = [(_allowed_name(name), arguments) for call in truth for name, arguments in call.items()]
    unmatched = list(wanted)
    for name, values in calls:
        # A call too many is compared with those that have been matched already.
        rivals = [call for call in wanted if call[0] == name]
        rivals = [call for call in rivals if call in unmatched] or rivals
        marks = [[_holds(arguments, *value) for value in values.items()] for _, arguments in rivals]
        best = max(marks, key=sum, default=None)
        if marks and rivals[marks.index(best)] in unmatched:
            unmatched.remove(rivals[marks.index(best)])
        yield best


def _holds(wanted, path, value):
    if not path:
        return _same(value, wanted)
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return isinstance(wanted, list) and step < len(wanted) and _holds(wanted[step], rest, value)
    return isinstance(wanted, dict) and any(_holds(one, rest, value) for one in wanted.get(step, ()))


def _rows(name):
    if not _WHEEL.exists():
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", _WHEEL.parent]
        subprocess.run([sys.executable, "-m", "pip", *download, f"bfcl-eval=={_VERSION}"], check=True)
    with zipfile.ZipFile(_WHEEL) as wheel:
        return [json.loads(line) for line in wheel.read(f"bfcl_eval/data/{name}").splitlines()]


def _allowed_name(name):
    return name.replace(".", "_")


def _tool(function):
    standard = {"name": _allowed_name(function["name"]), "parameters": _schema(function["parameters"])}
    return {"type": "function", "function": function | standard}


def _schema(node):
    """BFCL names some types as Python does."""
    schema = {key: value for key, value in node.items() if key not in ("type", "optional")}
    if node.get("type", "any") != "any":
        schema = {"type": _TYPES.get(node["type"], node["type"]), **schema}
    if "properties" in schema:
        schema["properties"] = {name: _schema(value) for name, value in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _schema(schema["items"])
    return schema


def _same(value, wanted):
    if isinstance(wanted, dict) and isinstance(value, dict):
        # Each key lists its possible values, where "" means that it may be left out.
        found = (any(_same(value.get(key, ""), one) for one in wanted[key]) for key in wanted)
        return value.keys() <= wanted.keys() and all(found)
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_same, value, wanted))
    if isinstance(wanted, str) and isinstance(value, str):
        value, wanted = (
            re.sub(r"[ ,./_*^-]", "", text).lower().replace("'", '"') for text in (value, wanted)
        )
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)
