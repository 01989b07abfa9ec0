"""Grammars for strings and numbers, and the checks that go with them.

`patterns` and `lark` read a source into an `expression` tree, which `determinize` turns into an `automaton`.
For `strings`, `conditions` intersects the automata of all limits, `spelling` adds the escapes, and `emit`
or `counting` writes the rules. `numbers` builds on `numerals` and `multiples`. `matching` checks final text.
"""
