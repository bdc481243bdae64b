"""Show what a cut does."""

from collections.abc import Iterator

from dshslim.amounts import format_turns
from dshslim.cli.output import byte_size, plural, say, warn
from dshslim.diagnose.shares import ROOMY
from dshslim.rewrite.edits import EditFacts
from dshslim.rewrite.preview import CheckpointFacts, DroppedDay, Preview
from dshslim.session.labels import state_label

_MOST_DAYS = 10
_MOST_FAULTS = 5


def show_preview(preview: Preview, *, brief: bool = False, err: bool = False) -> None:
    """`brief` gives the figures and the model's view alone."""
    for line in [*_figures(preview), context_in_words(preview)] if brief else _lines(preview):
        say(line, err=err)


def size_after(preview: Preview) -> str:
    return f"{'' if preview.bytes_exact else '~'}{byte_size(preview.after.bytes)}"


def context_in_words(preview: Preview) -> str:
    if not preview.context_changes:
        return "The model's view does not change."
    if not preview.user_messages_leaving:
        return "The model's view changes, but no user message leaves the context."
    return f"The model's view changes. User messages that leave the context: {preview.user_messages_leaving:,}."


def show_warnings(preview: Preview) -> None:
    for found in preview.stepped_over[:_MOST_FAULTS]:
        warn(f"stepped over {found}")
    if len(preview.stepped_over) > _MOST_FAULTS:
        warn(f"stepped over {len(preview.stepped_over) - _MOST_FAULTS:,} more faults; `dshslim check` lists them")
    for warning in preview.warnings:
        warn(warning)


def _figures(preview: Preview) -> Iterator[str]:
    before, after = preview.before, preview.after
    yield f"{'':8}{'before':>12}{'after':>12}"
    sizes = f"{byte_size(before.bytes)} -> {size_after(preview)}{'' if preview.bytes_exact else ', estimated'}"
    yield f"{'bytes':8}{before.bytes:>12,}{after.bytes:>12,}   {sizes}"
    yield f"{'events':8}{before.events:>12,}{after.events:>12,}"
    yield f"{'turns':8}{before.turns:>12,}{after.turns:>12,}"
    share = f", {after.tokens / preview.window:.0%} of the window" if preview.window else ""
    yield f"{'tokens':8}{before.tokens:>12,}{after.tokens:>12,}   estimated{share}"
    if preview.request_bytes:
        was, will_be = preview.request_bytes
        yield f"{'request':8}{was:>12,}{will_be:>12,}   {byte_size(was)} -> {byte_size(will_be)}, estimated"


def _lines(preview: Preview) -> Iterator[str]:
    yield from _figures(preview)
    yield ""
    yield from _dropped(preview)
    yield from _edits(preview.edits) if preview.edits else ()
    yield context_in_words(preview)
    if preview.context_changes and preview.checkpoint:
        yield _checkpoint(preview.checkpoint)
        yield from _larger_digest(preview, preview.checkpoint)
    if preview.carried:
        yield carried_in_words(preview.carried)
    if preview.title_pinned:
        yield "The title stays as if you had set it, so DSH will not change it by itself."
    if preview.events_externalized:
        events = plural(preview.events_externalized, "event")
        yield f"Long text from {events} moves to {preview.external_dir}; keep that folder."
    if preview.streams_stripped:
        yield "Replay streams are emptied: the chat view loses the speed (tokens a second) of all but the last reply."
    if preview.events_emptied:
        events = plural(preview.events_emptied, "event")
        yield f"Tool output and reasoning that a compaction hid are emptied in {events}; the backup keeps them."
        yield "The chat view shows a note in their place, and so does a fork made from before that compaction."


def _edits(facts: EditFacts) -> Iterator[str]:
    if facts.messages:
        turns = format_turns(facts.turns)
        yield f"Messages that leave the context, with a note in their place: {facts.messages:,} (turns: {turns})."
        yield "No digest will quote them. Search and export still find them."
    if facts.images:
        yield f"Images that become notes: {facts.images:,}. The text around them stays."
    if facts.blocks:
        yield f"Parts of messages that DSH cannot send, and that become notes: {facts.blocks:,}."
    if facts.queued:
        yield f"Queued messages that are cancelled: {facts.queued:,}. Search and export still find them."
    if facts.title_replaced:
        yield "The title comes from a message that leaves, so the session's id becomes the title."
    if facts.upload_skipped:
        size = byte_size(facts.upload_skipped)
        yield f"DSH uploads the log to DeepSeek inside its requests. It will skip the {size} that are still waiting."


def carried_in_words(counts: dict[str, int]) -> str:
    labels = (state_label(state) + (f" ({count})" if count > 1 else "") for state, count in counts.items())
    return f"Carried: {', '.join(labels)}."


def _dropped(preview: Preview) -> Iterator[str]:
    days = preview.dropped_days
    if not days:
        yield "No turn is dropped from the log." if preview.edits else "No turn is dropped."
        return
    yield f"Dropped from the log: {plural(preview.before.turns - preview.after.turns, 'turn')}."
    if len(days) > _MOST_DAYS:
        early, days = days[: 1 - _MOST_DAYS], days[1 - _MOST_DAYS :]
        sums = (
            sum(getattr(day, field) for day in early)
            for field in ("turns", "user_messages", "leaving_context", "chat_messages")
        )
        days = [DroppedDay(f"{early[0].date} to {early[-1].date}", *sums), *days]
    for day in days:
        seen = (
            f"{day.leaving_context:,} of them still in the context"
            if day.leaving_context
            else "none still in the context"
        )
        chat = f" ({day.chat_messages:,} from chat members)" if day.chat_messages else ""
        yield f"  {day.date}: {plural(day.turns, 'turn')}, {plural(day.user_messages, 'user message')}{chat}, {seen}"


def _larger_digest(preview: Preview, facts: CheckpointFacts) -> Iterator[str]:
    if facts.tokens_with_that is None or (preview.window and facts.tokens_with_that > ROOMY * preview.window):
        return
    flag = f"--digest-tokens {facts.digest_tokens_needed}"
    if facts.is_limited:
        keep = preview.after.turns
        yield f"To quote every request that leaves now, give KEEP {keep} and `{flag}` instead of the limit."
    else:
        yield f"To quote every request that leaves now, give `{flag}`."


def _checkpoint(facts: CheckpointFacts) -> str:
    parts = ["the whole newest summary"] if facts.summaries else []
    if facts.own_summary:
        parts.append("the summary that you chose")
    if facts.requests_digested or facts.requests_left_out:
        left_out = f" ({facts.requests_left_out:,} others are repeats or do not fit)" if facts.requests_left_out else ""
        parts.append(f"a digest of {plural(facts.requests_digested, 'request')}{left_out}")
    return f"The checkpoint holds {' and '.join(parts) or 'no summary and no request'}."
