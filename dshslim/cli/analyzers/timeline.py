"""`turnstats` and `byday`: the log along its turns and days."""

from datetime import tzinfo

import click

from dshslim.analyze.cuts import Cut
from dshslim.analyze.days import by_day
from dshslim.analyze.turns import Totals, TurnFacts, turn_stats
from dshslim.cli import values
from dshslim.cli.analyzers.common import analyzer, cuts_of, fates_in_words, keep_argument, show_cut, when
from dshslim.cli.output import byte_size, emit_json, plural, say
from dshslim.cli.preview import context_in_words, size_after
from dshslim.cli.table import last, show_paragraph, show_rest, show_table
from dshslim.rewrite.options import Keep

_TURNS = 12
_QUOTED_IN_JSON = 200
_DAYS = 20
_FATES = {
    "summarised": "summarised: hidden by a compaction already, whose summary stays.",
    "left_out": "left out: out of the context, and not quoted in the checkpoint.",
    "digested": "digested: out of the context, but quoted in the checkpoint.",
}


@click.command()
@analyzer
@keep_argument
def turnstats(name: str, keep: Keep, home: str | None, zone: tzinfo | None, show_all: bool, as_json: bool) -> None:
    """Show each turn, totals for the last KEEP turns (default 60), and the size after keeping more or fewer.

    A turn's tokens are what it added to the conversation. JSON lists every turn, with the first words of the last 200,
    or of all with --all.
    """
    with cuts_of(name, home, zone) as cuts:
        result = turn_stats(cuts, keep, quoted=None if show_all else _QUOTED_IN_JSON if as_json else _TURNS)
    if as_json:
        emit_json(result)
        return
    if not result.turns:
        say("The log has no turns.")
        return
    shown = last(result.turns, _TURNS, show_all)
    show_rest(len(result.turns) - len(shown), "earlier turns")
    show_table(
        (">Turn", "Time", ">Steps", ">Size", ">Tokens", "~Ending", "~First words"),
        [_turn_row(turn, zone) for turn in shown],
    )
    say()
    if result.last != result.total:
        say(f"Last {_totals(result.last)}")
    say(f"All {_totals(result.total)}")
    say()
    show_table(
        (">KEEP", ">Turns", "Kept from", ">On disk", ">Tokens", "~Model's view"),
        [_keep_row(cut, zone) for cut in result.cuts],
    )
    if any(cut.preview and not cut.preview.bytes_exact for cut in result.cuts):
        say("~ is an estimate; --dry-run on the cut gives the exact size.")
    if refusal := next((cut.refused for cut in result.cuts if cut.refused), None):
        show_paragraph(f"Refused: {refusal.message}. {refusal.hint}")


def _totals(totals: Totals) -> str:
    counts = f"{plural(totals.steps, 'step')}, {plural(totals.events, 'event')}"
    return f"{plural(totals.turns, 'turn')}: {counts}, {byte_size(totals.bytes)}, {totals.tokens:,} tokens."


def _turn_row(turn: TurnFacts, zone: tzinfo | None) -> tuple[object, ...]:
    weight = turn.steps, byte_size(turn.bytes), turn.tokens
    return str(turn.session_turn), when(turn.time, zone), *weight, turn.ending or "OPEN", turn.first_words


def _keep_row(cut: Cut, zone: tzinfo | None) -> tuple[object, ...]:
    shown, place = cut.preview, (str(cut.keep), cut.turns_kept, when(cut.kept_from, zone))
    if shown is None or cut.no_gain:
        return *place, None, None, "nothing to gain" if cut.no_gain else "refused"
    leaving = shown.user_messages_leaving
    view = f"loses {plural(leaving, 'user message')}" if leaving else "changes" if shown.context_changes else "same"
    return *place, size_after(shown), shown.after.tokens, view


@click.command()
@analyzer
@values.keep_argument()
def byday(name: str, keep: Keep | None, home: str | None, zone: tzinfo | None, show_all: bool, as_json: bool) -> None:
    """Show user messages, turns and tokens per day.

    With KEEP, it also shows what a cut does to each day: its turns are kept, were already summarised by DSH, leave
    short excerpts in the digest, or are left out because the digest is full.
    """
    with cuts_of(name, home, zone) as cuts:
        result = by_day(cuts, keep)
    if as_json:
        emit_json(result)
        return
    if not result.days:
        say("The log has no activity.")
        return
    cut, shown = result.cut, last(result.days, _DAYS, show_all)
    preview = cut.preview if cut else None
    show_rest(len(result.days) - len(shown), "earlier days")
    busiest = max(day.tokens for day in shown) or 1
    rows: list[tuple[object, ...]] = []
    for day in shown:
        mark, *more = fates_in_words(day.fates) if day.fates else ["#" * round(20 * day.tokens / busiest)]
        rows.append((day.date, day.user_messages, day.turns, day.tokens, byte_size(day.bytes), mark))
        rows += [("", "", "", "", "", words) for words in more]
    show_table(("Date", ">User messages", ">Turns", ">Tokens", ">Size", f"KEEP {keep}" if preview else "~"), rows)
    if cut:
        say()
        show_cut(cut, zone)
    if preview:
        say(context_in_words(preview))
        for fate, meaning in _FATES.items():
            if count := getattr(preview.fates, fate):
                show_paragraph(f"{plural(count, 'turn')} {meaning}")
