"""From a JSON Schema to EBNF, and the check of what was written.

    reader, references   the caller's JSON -> `nodes` in one draft (`modernise`), with references followed
    algebra, difference  nodes that must all hold -> a union of `shapes`, each of one JSON type
    plan                 shapes -> a finite graph of the `forms` that can be written
    json_rules           that graph -> rules. `key_order` picks the orders of keys, `step_graph` writes them

The final check starts again from the caller's JSON:

    validator            a strict parse, then the first violation
    document             the schema's keywords and references, under its declared draft
    judge, checks        the descent through a value, and the function of each keyword

Where a keyword has no grammar, a shape is marked *loose*: it admits too much, and the final check decides.
"""
