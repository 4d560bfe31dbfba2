"""The model, tokens and cost of one start of an agent's program, read from the lines that it printed."""

from collections.abc import Iterable, Iterator
from typing import Annotated, TypeVar

import msgspec

Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=10**9)]
Event = TypeVar("Event")


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one start of a program has used so far. None stands for what it does not report.

    Input tokens include those read from a cache or written to it, and output tokens include reasoning.
    """

    model: str = ""
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    dollars: Dollars | None = None


def _events(lines: Iterable[str], shape: type[Event]) -> Iterator[Event]:
    """Decode the lines that have this shape. The rest are other events, warnings, or were cut short."""
    decoder = msgspec.json.Decoder(shape)
    for line in lines:
        if line.startswith("{"):
            try:
                yield decoder.decode(line)
            except (ValueError, RecursionError, msgspec.DecodeError):
                continue


class _UsageLine(msgspec.Struct):
    seat_usage: Usage


def usage_lines(lines: Iterable[str]) -> Usage:
    """Any program may print `{"seat_usage": {"model": …, "dollars": …}}`, with its totals for this start."""
    return [Usage(), *(event.seat_usage for event in _events(lines, _UsageLine))][-1]


class _ClaudeTokens(msgspec.Struct):
    input_tokens: Tokens
    output_tokens: Tokens
    cache_read_input_tokens: Tokens | None = None
    cache_creation_input_tokens: Tokens | None = None

    @property
    def read(self) -> int:
        cached = (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return self.input_tokens + cached


class _ClaudeTotals(_ClaudeTokens, rename="camel"):
    input_tokens: Tokens
    output_tokens: Tokens
    cache_read_input_tokens: Tokens | None = None
    cache_creation_input_tokens: Tokens | None = None


class _ClaudeMessage(msgspec.Struct):
    id: str
    usage: _ClaudeTokens


class _ClaudeEvent(msgspec.Struct):
    type: str
    model: str = ""
    message: _ClaudeMessage | None = None
    total_cost_usd: Dollars | None = None
    by_model: dict[str, _ClaudeTotals] = msgspec.field(name="modelUsage", default={})


def claude_usage(lines: Iterable[str]) -> Usage:
    """Only a `result` has the cost and the output tokens. It counts subagents and earlier results."""
    model, result, inputs = "", None, dict[str, int]()
    for event in _events(lines, _ClaudeEvent):
        if event.type == "system":
            model = model or event.model
        elif event.type == "assistant" and event.message:
            # A message is printed once for each of its blocks.
            inputs[event.message.id] = event.message.usage.read
        elif event.type == "result":
            result, inputs = event, {}
    if result is None:
        return Usage(model, sum(inputs.values()) if inputs else None)
    totals = result.by_model.values()
    read = sum(tokens.read for tokens in totals) + sum(inputs.values())
    return Usage(model, read, sum(tokens.output_tokens for tokens in totals), result.total_cost_usd)


class _CodexTokens(msgspec.Struct):
    input_tokens: Tokens
    output_tokens: Tokens


class _CodexTurn(msgspec.Struct):
    type: str
    usage: _CodexTokens


def codex_usage(lines: Iterable[str]) -> Usage:
    """Codex prints its thread's tokens when a turn is complete, and never a model or a cost."""
    totals = [turn.usage for turn in _events(lines, _CodexTurn) if turn.type == "turn.completed"]
    return Usage("", totals[-1].input_tokens, totals[-1].output_tokens) if totals else Usage()


class _OpenCodeTokens(msgspec.Struct):
    input: Tokens
    output: Tokens
    reasoning: Tokens
    cache: dict[str, Tokens]


class _OpenCodeStep(msgspec.Struct):
    id: str
    cost: Dollars
    tokens: _OpenCodeTokens


class _OpenCodeEvent(msgspec.Struct):
    part: _OpenCodeStep


def opencode_usage(lines: Iterable[str]) -> Usage:
    """OpenCode prints the tokens and cost of each step. Where it knows no price, it prints a cost of 0."""
    steps = {event.part.id: event.part for event in _events(lines, _OpenCodeEvent)}.values()
    if not steps:
        return Usage()
    return Usage(
        input_tokens=sum(step.tokens.input + sum(step.tokens.cache.values()) for step in steps),
        output_tokens=sum(step.tokens.output + step.tokens.reasoning for step in steps),
        dollars=sum(step.cost for step in steps) or None,
    )
