"""Requests to the model: their headers, retries, streams and reported usage."""

from typing import Any

import msgspec
from msgspec import UNSET, Raw

from dshslim.log.jsontext import loads
from dshslim.log.models import Attempt, Event, Reply, Request, RequestHeader, Retry, StreamRecord, Usage
from dshslim.session.folds.base import Fold, Handler
from dshslim.session.folds.messages import FORBIDDEN_BLOCKS
from dshslim.session.folds.surface import SurfaceFold, check_result_rewrites
from dshslim.session.folds.turns import TurnFold
from dshslim.session.index import Index
from dshslim.session.tokens import OVERHEAD, Sample, measure

_decode_stream = msgspec.json.Decoder(list[StreamRecord]).decode


class RequestFold(Fold):
    def __init__(self, index: Index, turns: TurnFold, surface: SurfaceFold, thorough: bool) -> None:
        super().__init__(index)
        self._turns, self._surface, self._thorough = turns, surface, thorough
        self._provider: str | None = None
        self._tools = b""
        self._pending_choice: tuple[Any, ...] | None = None
        self._chains: dict[str, Retry] = {}
        self._retry_ids: set[str] = set()
        self._scheduled: dict[tuple[str, int], Retry] = {}

    def handlers(self) -> dict[str, Handler]:
        return {
            "request/header": self._header,
            "model/selection": self._selection,
            "assistant/message": self._reply,
            "assistant/attempt": self._attempt,
            "llm/retry": self._retry,
            "llm/retry-started": self._retry_started,
        }

    def finish(self) -> None:
        if self._thorough:
            check_result_rewrites(self.index)

    def _header(self, event: Event[RequestHeader]) -> None:
        index, data = self.index, event.data
        config, tools = data.header.config, bytes(data.header.tools)
        self._provider = config.provider
        if tools != self._tools:
            self._tools = tools
            self._surface.tools = (measure(tools.decode(errors="replace"))[0] + 3) // 4 + OVERHEAD if tools else 0
        index.tokens[event.seq] = self._surface.tools
        if problem := _header_problem(data):
            self.report("bad-payload", event.seq, f"request/header: {problem}")
        if data.reason == "series" or data.starts_series is True:
            index.series.append(event.seq)
        if self._pending_choice == (config.provider, config.model, config.reasoning_effort):
            index.selections[-1] = index.selections[-1][0], event.seq
            self._pending_choice = None

    def _selection(self, event: Event[Any]) -> None:
        choice = self.index.payload(event.seq)
        self._pending_choice = choice.get("provider"), choice.get("model"), choice.get("reasoningEffort", UNSET)
        self.index.selections.append((event.seq, None))

    def _reply(self, event: Event[Reply]) -> None:
        usage, stream = event.data.usage, event.data.stream
        if usage is UNSET:
            self._sample(event.seq, self._read_stream(event.seq, stream))
            return
        if self._thorough or bytes(memoryview(stream)[:1]) != b"[":
            self._read_stream(event.seq, stream)
        self._sample(event.seq, usage)

    def _attempt(self, event: Event[Attempt]) -> None:
        self.index.stream_bytes[event.seq] = len(event.data.stream)
        self._sample(event.seq, self._read_stream(event.seq, event.data.stream))

    def _sample(self, seq: int, usage: Usage | None) -> None:
        if usage is not None:
            self.index.samples.append(Sample(seq, usage.prompt_tokens, self._surface.size()))

    def _read_stream(self, seq: int, stream: Raw) -> Usage | None:
        """Check a stream, and return the last usage in it."""
        try:
            records = _decode_stream(stream)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            self.report(
                "bad-stream", seq, f"the stream is not valid: {error}" if len(stream) else "the reply has no stream"
            )
            return None
        usage = None
        for record in records:
            if (chunk := record.chunk) is not None:
                usage = chunk.usage if chunk.type == "usage" else usage
                kind = chunk.block.get("type") if type(chunk.block) is dict else chunk.block_type
                if kind in FORBIDDEN_BLOCKS:
                    self.report("bad-stream", seq, f"the stream holds a {kind} block")
        return usage

    def _retry(self, event: Event[Retry]) -> None:
        retry, turns = event.data, self._turns
        chain = repr((retry.turn, retry.step, retry.provider, retry.policy_key))
        prior = self._chains.get(chain)
        due = prior.retry + 1 if prior else 1
        if turns.turn is None or (retry.turn, retry.step) != (turns.turn, turns.last_step):
            self.report("retry-order", event.seq, "the retry does not name the current turn and step")
        elif retry.provider != self._provider:
            self.report("retry-order", event.seq, "the retry names another provider than the request header")
        elif retry.retry != due:
            self.report("retry-order", event.seq, f"retry {retry.retry} stands where retry {due} is due")
        elif retry.retry_id != prior.retry_id if prior else retry.retry_id in self._retry_ids:
            self.report("retry-order", event.seq, "the retries of one request do not share one retryId of their own")
        self._chains[chain] = self._scheduled[retry.retry_id, retry.retry] = retry
        self._retry_ids.add(retry.retry_id)

    def _retry_started(self, event: Event[Retry]) -> None:
        started = event.data
        retry = self._scheduled.pop((started.retry_id, started.retry), None)
        if retry is None or (retry.turn, retry.step) != (started.turn, started.step):
            self.report("retry-order", event.seq, f"retry {started.retry} starts without being scheduled")


def _header_problem(data: RequestHeader) -> str | None:
    header = data.header
    if header.system is not UNSET:
        return "header.system is retired"
    if data.reason not in ("initial", "resume", "change", "series"):
        return "the reason is not valid"
    if data.starts_series is not UNSET and data.starts_series is not True:
        return "startsSeries is not true"
    if not _defaults_are_valid(header):
        return "adapterDefaults is empty or marks a setting that the config lacks"
    tools = bytes(header.tools)
    if tools == b"[]":
        return "an empty tool list must be left out"
    if b'"deferLoading"' in tools and any(
        isinstance(t, dict) and t.get("deferLoading", True) is not True for t in loads(tools)
    ):
        return "deferLoading is not true"
    return None


def _defaults_are_valid(header: Request) -> bool:
    if header.adapter_defaults is UNSET:
        return True
    settings = {"reasoningEffort": header.config.reasoning_effort, "maxTokens": header.config.max_tokens}
    marks = header.adapter_defaults
    return bool(marks) and all(mark is True and settings.get(key, UNSET) is not UNSET for key, mark in marks.items())
