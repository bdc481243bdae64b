"""Requests to the model: their headers, retries, streams and reported usage."""

from typing import Any

from msgspec import UNSET, UnsetType

from dshslim.language import tr
from dshslim.log.jsontext import dumps, loads
from dshslim.log.models import Attempt, Event, Reply, Request, RequestHeader, Retry, Usage
from dshslim.session.folds.base import Fold, Handler, is_same
from dshslim.session.folds.streams import StreamError, read_stream, totals_are_counts
from dshslim.session.folds.surface import SurfaceFold
from dshslim.session.folds.turns import TurnFold
from dshslim.session.index import Index
from dshslim.session.tokens import OVERHEAD, Sample, measure


class RequestFold(Fold):
    def __init__(self, index: Index, turns: TurnFold, surface: SurfaceFold, thorough: bool) -> None:
        super().__init__(index)
        self._turns, self._surface, self._thorough = turns, surface, thorough
        self._provider: str | UnsetType = UNSET
        self._timed_step: tuple[Any, Any] | None = None
        self._odd_usage: int | None = None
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
        replies = (self.index.payload(sample.seq) for sample in self.index.samples)
        if self._odd_usage is not None and not totals_are_counts(replies):
            self.report("bad-payload", self._odd_usage, tr("the reply's usage does not hold token counts"))

    def _header(self, event: Event[RequestHeader]) -> None:
        index, data = self.index, event.data
        config, tools = data.header.config, bytes(data.header.tools)
        self._provider = config.provider
        if tools != self._tools:
            self._tools = tools
            self._surface.tools = _price_tools(tools)
        index.tokens[event.seq] = self._surface.tools
        if problem := _header_problem(data):
            self.report("bad-payload", event.seq, problem)
        if data.reason == "series" or data.starts_series is True:
            index.series.append(event.seq)
        if self._pending_choice == (config.provider, config.model, config.reasoning_effort):
            index.selections[-1] = index.selections[-1][0], event.seq
            self._pending_choice = None

    def _selection(self, event: Event[Any]) -> None:
        choice = self.index.readable_payload(event.seq)
        choice = choice if isinstance(choice, dict) else {}
        self._pending_choice = choice.get("provider"), choice.get("model"), choice.get("reasoningEffort", UNSET)
        self.index.selections.append((event.seq, None))

    def _reply(self, event: Event[Reply]) -> None:
        data = event.data
        if data.usage is UNSET:
            self._sample(event.seq, self._read_stream(event, metered=True))
        else:
            if self._thorough or bytes(memoryview(data.stream)[:1]) != b"[":
                self._read_stream(event, metered=False)
            self._sample(event.seq, data.usage)
        self._timed_step = data.turn, data.step

    def _attempt(self, event: Event[Attempt]) -> None:
        self.index.stream_bytes[event.seq] = len(event.data.stream)
        self._sample(event.seq, self._read_stream(event, metered=True))

    def _sample(self, seq: int, usage: Usage | None) -> None:
        if usage is not None:
            self.index.samples.append(Sample(seq, usage.prompt_tokens, self._surface.size()))
            if usage.is_odd:
                self._odd_usage = seq

    def _read_stream(self, event: Event[Attempt] | Event[Reply], *, metered: bool) -> Usage | None:
        """Check a stream, and return the last usage in it. DSH times only the first token of each step."""
        step = event.data.turn, event.data.step
        is_timed = step != self._timed_step or not isinstance(event.data, Reply)
        try:
            usage, has_token = read_stream(event.data.stream, timed=is_timed, metered=metered)
        except StreamError as error:
            self.report("bad-stream", event.seq, error.args[0])
            return None
        if has_token:
            self._timed_step = step
        return usage

    def _retry(self, event: Event[Retry]) -> None:
        retry, turns = event.data, self._turns
        chain = repr((retry.turn, retry.step, retry.provider, retry.policy_key))
        prior = self._chains.get(chain)
        due = prior.retry + 1 if prior else 1
        if turns.turn is None or not (is_same(retry.turn, turns.turn) and is_same(retry.step, turns.last_step)):
            self.report("retry-order", event.seq, tr("the retry does not name the current turn and step"))
        elif retry.provider != self._provider:
            self.report("retry-order", event.seq, tr("the retry names another provider than the request header"))
        elif retry.retry != due:
            self.report(
                "retry-order",
                event.seq,
                tr("retry {retry} stands where retry {due} is due", retry=retry.retry, due=due),
            )
        elif retry.retry_id != prior.retry_id if prior else retry.retry_id in self._retry_ids:
            self.report(
                "retry-order", event.seq, tr("the retries of one request do not share one retryId of their own")
            )
        self._chains[chain] = self._scheduled[retry.retry_id, retry.retry] = retry
        self._retry_ids.add(retry.retry_id)

    def _retry_started(self, event: Event[Retry]) -> None:
        started = event.data
        retry = self._scheduled.pop((started.retry_id, started.retry), None)
        if retry is None or not (is_same(retry.turn, started.turn) and is_same(retry.step, started.step)):
            self.report(
                "retry-order", event.seq, tr("retry {retry} starts without being scheduled", retry=started.retry)
            )


def _parse_tools(tools: bytes) -> Any:
    return loads(tools.decode(errors="replace").encode())


def _price_tools(tools: bytes) -> int:
    """By DSH's spelling of them, whatever spacing and escapes the file has."""
    return (measure(dumps(_parse_tools(tools)).decode())[0] + 3) // 4 + OVERHEAD if tools else 0


def _header_problem(data: RequestHeader) -> str | None:
    header = data.header
    if header.system is not UNSET:
        return tr("request/header: header.system is retired")
    if data.reason not in ("initial", "resume", "change", "series"):
        return tr("request/header: the reason is not valid")
    if data.starts_series is not UNSET and data.starts_series is not True:
        return tr("request/header: startsSeries is not true")
    if not _defaults_are_valid(header):
        return tr("request/header: adapterDefaults is empty or marks a setting that the config lacks")
    tools = bytes(header.tools)
    if tools == b"null" or (tools[:1] == b"[" and not tools[1:-1].strip()):
        return tr("request/header: an empty tool list must be left out")
    if (
        b'"deferLoading"' in tools
        and tools[:1] == b"["
        and any(isinstance(t, dict) and t.get("deferLoading", True) is not True for t in _parse_tools(tools))
    ):
        return tr("request/header: deferLoading is not true")
    return None


def _defaults_are_valid(header: Request) -> bool:
    if header.adapter_defaults is UNSET:
        return True
    settings = {"reasoningEffort": header.config.reasoning_effort, "maxTokens": header.config.max_tokens}
    marks = header.adapter_defaults
    return bool(marks) and all(mark is True and settings.get(key, UNSET) is not UNSET for key, mark in marks.items())
