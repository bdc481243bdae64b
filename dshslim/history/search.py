"""The best few matches in a history, each as a short snippet."""

import heapq

from msgspec import Struct

from dshslim.history.matching import Matcher, Span
from dshslim.history.timeline import EVERYTHING, History, Selection
from dshslim.session.messages import ROLES, Message, Role

DEFAULT_LIMIT = 10
_SNIPPET_CHARS = 240
_LEAST_CONTEXT = 20


class Hit(Struct, frozen=True, gc=False):
    turn: int
    time: int
    role: Role
    name: str
    undone: bool
    snippet: str


class SearchResult(Struct, frozen=True):
    hits: list[Hit]  # oldest first
    total: int
    own_searches: int  # further matches, in the agent's own searches and their output


def search(
    history: History,
    matcher: Matcher,
    selection: Selection = EVERYTHING,
    *,
    limit: int | None = DEFAULT_LIMIT,
    include_searches: bool = False,
) -> SearchResult:
    """When there are more than `limit`, what the user said comes first, and within a role the newest."""
    best: list[tuple[tuple[bool, int], int, Hit]] = []
    total = own_searches = 0
    for message in history.messages(selection, with_state=True):
        if (spans := matcher.find(message.text)) is None:
            continue
        if message.is_recall and not include_searches:
            own_searches += 1
            continue
        total += 1
        rank = (not message.undone, -ROLES.index(message.role))
        if limit is None or len(best) < limit:
            heapq.heappush(best, (rank, total, _hit(message, spans)))
        elif best and rank >= best[0][0]:
            heapq.heapreplace(best, (rank, total, _hit(message, spans)))
    in_order = sorted(best, key=lambda entry: (entry[2].turn, entry[1]))
    return SearchResult([hit for _, _, hit in in_order], total, own_searches)


def _hit(message: Message, spans: list[Span]) -> Hit:
    return Hit(message.turn, message.time, message.role, message.name, message.undone, snippet(message.text, spans))


def snippet(text: str, spans: list[Span]) -> str:
    """One line: a short text whole, else the surroundings of each match. A fact tends to follow its key word."""
    context = max(_LEAST_CONTEXT, _SNIPPET_CHARS // (3 * len(spans)))
    windows: list[Span] = []
    for start, end in [(0, len(text))] if len(text) <= _SNIPPET_CHARS else sorted(spans):
        first, last = max(0, start - context), min(end, start + _SNIPPET_CHARS) + 2 * context
        if windows and first <= windows[-1][1]:
            windows[-1] = (windows[-1][0], max(last, windows[-1][1]))
        else:
            windows.append((first, last))
    shown = " ... ".join(" ".join(text[first:last].split()) for first, last in windows)
    return ("..." if windows[0][0] else "") + shown + ("..." if windows[-1][1] < len(text) else "")
