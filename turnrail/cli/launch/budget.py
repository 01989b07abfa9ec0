"""How an agent should divide a model's context."""

from dataclasses import dataclass

BYTES_PER_TOKEN = 4
"""What the agents assume, having no tokenizer. Digits and dense code take about twice the tokens."""


@dataclass(frozen=True)
class Budget:
    """All in tokens."""

    context: int

    @property
    def reply(self) -> int:
        return min(self.context // 4, 32_000)

    @property
    def tool_output(self) -> int:
        """The agents' own limits would let one result take most of a small context."""
        return self.context // 16

    @property
    def threshold(self) -> int:
        """The length at which to compact.

        A result can arrive just below it, and be twice as long as the agent reckons. The server must still
        take the next request, whether that asks for a step or for the summary.
        """
        least_room = min(self.context // 4, 8192)  # With less, the server refuses a limit that does not fit.
        return self.context - least_room - 2 * self.tool_output
