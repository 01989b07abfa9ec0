"""A grammar on one screen: the turn's shape, then what its calls and its answer hold."""

from turnrail.grammar.demand import Demand
from turnrail.grammar.tree import Choice, Leaf, Marker, Named, Node, Repeat, Sequence
from turnrail.parsers.description import Calls

_WIDTH = 100
_TOOLS_SHOWN = 20


def outline(root: Node, demand: Demand, calls: Calls | None, loose: frozenset[str | None]) -> str:
    """`loose` holds the tools, and None for the answer, that rely on the final check."""

    def noted(name: str | None, text: str) -> str:
        return f"{text}  # checked afterwards" if name in loose else text

    named: dict[str, Node] = {}
    lines = _definition("turn", Sequence((root, Leaf("STOP", ""))), named)
    shown = 0
    while pending := list(named.items())[shown:]:  # Each definition may name further ones.
        shown += len(pending)
        lines += [line for name, node in pending for line in _definition(name, node, named)]
    if calls and demand.tools:
        heads = " | ".join(map(_quoted, calls.heads[:2])) + (" | ..." if len(calls.heads) > 2 else "")
        head = heads if len(calls.heads) == 1 else f"({heads})"
        trailer = f" [{_quoted(calls.trailer)}]" if calls.trailer else ""
        lines += [
            "call:",
            f"  {head} arguments{trailer} {_quoted(calls.tail) if calls.tail else ''}".rstrip(),
        ]
        layout = " value ".join(map(_quoted, calls.arguments.layout))
        lines.append(f"arguments, each as {layout}:" if layout else "arguments:")
        tools = list(demand.tools.items())
        lines += [noted(name, f"  {name} {schema.summary()}") for name, schema in tools[:_TOOLS_SHOWN]]
        if len(tools) > _TOOLS_SHOWN:
            lines.append(f"  ... and {len(tools) - _TOOLS_SHOWN} more tools")
    if demand.answer and not demand.required:
        lines += ["answer:", noted(None, f"  {demand.answer.summary()}")]
    return "\n".join(lines)


def _definition(name: str, node: Node, named: dict[str, Node]) -> list[str]:
    return [f"{name}:", *_indented(_block(node, named, _WIDTH - 2))]


def _block(node: Node, named: dict[str, Node], width: int) -> list[str]:
    line = _inline(node, named)
    if len(line) <= width:
        return [line]
    match node:
        case Sequence(items):
            return [line for item in items for line in _block(item, named, width)]
        case Choice(items):
            lines = ["one of"]
            for item in items:
                first, *rest = _block(item, named, width - 4)
                lines += _indented([f"- {first}", *_indented(rest)])
            return lines
        case Repeat(item, most):
            heading = {None: "any number of times", 1: "maybe"}.get(most, f"up to {most} times")
            return [heading, *_indented(_block(item, named, width - 2))]
    return [line]


def _inline(node: Node, named: dict[str, Node]) -> str:
    match node:
        case Marker(text):
            return _quoted(text)
        case Leaf(label):
            return label
        case Named(name, item):
            named[name] = item
            return name
        case Sequence(items):
            return " ".join(_inline(item, named) for item in items)
        case Choice(items):
            return f"({' | '.join(_inline(item, named) for item in items)})"
        case Repeat(item, most):
            return f"[{_inline(item, named)}]" + {None: "*", 1: ""}.get(most, f"*{most}")


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _quoted(marker: str) -> str:
    return "`" + marker.replace("\n", "\\n") + "`"
