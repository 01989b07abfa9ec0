"""Whether a model carries a tool loop through to the answer. The default model is chosen by this and by BFCL.

Each world has a tool that finds a code, a tool that takes the code, and a tool that is never needed.

    two calls   "Where is Maya Lind's order?"   find_order, then track_order with its result, then the answer
    one call    "Where is order A-7731?"        track_order, then the answer

A loop is right if the model ends it with an answer that holds the last result, which it cannot guess.
`tool_choice` is `auto` throughout. The cases were written by a language model.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.model_server import add_options, model_server

MOST_TURNS = 4


@dataclass(frozen=True)
class Lookup:
    """A tool with one argument and one result."""

    name: str
    description: str
    argument: str
    result: str

    @property
    def declaration(self):
        properties = {self.argument: {"type": "string"}}
        parameters = {"type": "object", "properties": properties, "required": [self.argument]}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class World:
    find: Lookup
    read: Lookup
    spare: Lookup
    rows: tuple[tuple[str, str, str], ...]
    """A name, the code that `find` gives for it, and the fact that `read` gives for that code."""
    by_name: tuple[str, ...]
    """A question for each row."""
    by_code: tuple[str, ...]
    """A question for each of the first rows."""

    def run(self, call):
        arguments = json.loads(call["arguments"])
        for name, code, fact in self.rows:
            for tool, given, result in ((self.find, name, code), (self.read, code, fact)):
                if call["name"] == tool.name and given.lower() in arguments[tool.argument].lower():
                    return {tool.result: result}
        return {"error": "not found"}


WORLDS = (
    World(
        Lookup("find_order", "Find the id of a customer's latest order.", "customer_name", "order_id"),
        Lookup("track_order", "Get the city that an order is in.", "order_id", "city"),
        Lookup("cancel_order", "Cancel an order.", "order_id", "status"),
        (
            ("Maya Lind", "A-7731", "Leipzig"),
            ("Omar Haddad", "A-2048", "Porto"),
            ("Jun Sato", "B-5519", "Tampere"),
            ("Ada Okafor", "C-9034", "Ghent"),
        ),
        (
            "Which city is Maya Lind's latest order in?",
            "I'm Omar Haddad. Where is my order right now?",
            "Find Jun Sato's latest order, then track it.",
            "Look up the order of Ada Okafor and tell me which city it has reached.",
        ),
        ("Where is order A-7731?", "Track order A-2048 for me, please."),
    ),
    World(
        Lookup("find_employee", "Find an employee's id by their name.", "name", "employee_id"),
        Lookup("get_extension", "Get an employee's phone extension.", "employee_id", "extension"),
        Lookup("book_room", "Book a meeting room.", "room", "status"),
        (
            ("Priya Nair", "E4410", "872"),
            ("Tom Becker", "E1937", "615"),
            ("Lucia Romero", "E7265", "349"),
            ("Chen Wei", "E5803", "926"),
        ),
        (
            "What is Priya Nair's phone extension?",
            "I need to ring Tom Becker. Which extension do I dial?",
            "First find the id of Lucia Romero, then get her extension.",
            "Look up Chen Wei and give me the phone extension.",
        ),
        ("What is the extension of employee E4410?", "Get me the phone extension for the id E1937."),
    ),
    World(
        Lookup("search_books", "Find a book's shelf mark by its title.", "title", "shelf_mark"),
        Lookup("get_branch", "Get the library branch that holds a shelf mark.", "shelf_mark", "branch"),
        Lookup("renew_card", "Renew a library card.", "card_number", "status"),
        (
            ("Moby Dick", "FIC-381", "Harbourside"),
            ("Middlemarch", "FIC-907", "Elmwood"),
            ("Silent Spring", "SCI-264", "Northgate"),
            ("Walden", "ESS-552", "Millbrook"),
        ),
        (
            "Which branch has Moby Dick?",
            "I want to borrow Middlemarch. Which branch should I go to?",
            "Search for Silent Spring, then check which branch holds it.",
            "Find the book Walden and tell me its branch.",
        ),
        ("Which branch holds shelf mark FIC-381?", "I have the shelf mark FIC-907. Where do I go?"),
    ),
    World(
        Lookup(
            "find_flight", "Find the number of the next flight to a city.", "destination", "flight_number"
        ),
        Lookup("get_gate", "Get a flight's departure gate.", "flight_number", "gate"),
        Lookup("get_weather", "Get the weather in a city.", "city", "weather"),
        (
            ("Oslo", "SK482", "D17"),
            ("Nairobi", "KQ117", "F42"),
            ("Lima", "LA2485", "B29"),
            ("Hanoi", "VN36", "E58"),
        ),
        (
            "Which gate does the next flight to Oslo leave from?",
            "I'm on the next flight to Nairobi. What's my gate?",
            "Find the next flight to Lima, and then get its gate.",
            "Look up the next flight to Hanoi and tell me the departure gate.",
        ),
        ("Which gate does flight SK482 leave from?", "Gate for KQ117, please."),
    ),
    World(
        Lookup("find_host", "Find the host that a service runs on.", "service", "host"),
        Lookup("get_owner", "Get the team that owns a host.", "host", "team"),
        Lookup("restart_host", "Restart a host.", "host", "status"),
        (
            ("billing", "node-41", "Kestrel"),
            ("search", "node-87", "Juniper"),
            ("checkout", "node-23", "Basalt"),
            ("mailer", "node-65", "Orchid"),
        ),
        (
            "Which team owns the host that the billing service runs on?",
            "The search service is slow. Who owns its host?",
            "Find the host of the checkout service, then get that host's owner.",
            "Look up where the mailer service runs and tell me which team owns that machine.",
        ),
        ("Which team owns the host node-41?", "Who is the owner of node-87?"),
    ),
)


def loop(server, world, question):
    """The messages of one loop. The last is an answer, unless the model never stopped calling."""
    tools = [tool.declaration for tool in (world.spare, world.find, world.read)]
    messages = [{"role": "user", "content": question}]
    for _ in range(MOST_TURNS):
        message = server.chat({"messages": messages, "tools": tools})["message"]
        messages = [*messages, message]
        if not message.get("tool_calls"):
            break
        for call in message["tool_calls"]:
            result = json.dumps(world.run(call["function"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return messages


def is_right(messages, fact):
    return messages[-1]["role"] == "assistant" and fact.lower() in (messages[-1]["content"] or "").lower()


def steps(messages):
    for message in messages:
        if message["content"]:
            yield f"{message['role']}: {message['content']!r}"
        for call in message.get("tool_calls") or []:
            yield f"call: {call['function']['name']} {call['function']['arguments']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser)
    parser.add_argument("--verbose", action="store_true", help="print each loop that goes wrong")
    options = parser.parse_args()
    cases = [
        (kind, world, question, fact)
        for world in WORLDS
        for kind, questions in (("one call", world.by_code), ("two calls", world.by_name))
        for question, (_, _, fact) in zip(questions, world.rows, strict=False)
    ]
    marks = {"one call": [], "two calls": []}
    with model_server(options) as server, ThreadPoolExecutor(options.clients) as pool:
        loops = pool.map(lambda case: loop(server, *case[1:3]), cases)
        for (kind, _, _, fact), messages in zip(cases, loops, strict=True):
            marks[kind].append(is_right(messages, fact))
            if options.verbose and not marks[kind][-1]:
                print("\n  ".join(steps(messages)), flush=True)
    print(server)
    for kind, right in marks.items():
        print(f"{kind:10} {sum(right)}/{len(right)}")


if __name__ == "__main__":
    main()
