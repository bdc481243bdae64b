"""`analyze` and `overview`: the log as a whole."""

from datetime import tzinfo

import click
from msgspec.structs import asdict

from dshslim.analyze import overview as library
from dshslim.analyze.advice import Advice
from dshslim.analyze.breakdown import Breakdown, breakdown
from dshslim.cli.analyzers.common import analyzer, bare, cuts_of, opened, when
from dshslim.cli.output import byte_size, emit_json, plural, say
from dshslim.cli.preview import show_preview
from dshslim.cli.table import first, last, show_paragraph, show_rest, show_table
from dshslim.session.labels import CAUSES

_BAR = 30
_SURFACE, _OLDER_FILE = "Surface", "Older file"  # the facts that are wrapped


@click.command()
@analyzer
def analyze(name: str, home: str | None, zone: tzinfo | None, show_all: bool, as_json: bool) -> None:
    """Show what fills a log, and recommend a command.

    Sizes are of the plain, uncompressed text, unless they are called "on disk".
    """
    with cuts_of(name, home, zone) as cuts:
        result = breakdown(cuts)
    if as_json:
        emit_json(result)
        return
    _show_file(result, show_all)
    say()
    _show_causes(result)
    if result.events:
        say()
        types = first(result.types, 6, show_all)
        rows = [(t.type, t.count, byte_size(t.bytes), f"{t.bytes / result.plain_bytes:.1%}") for t in types]
        show_table(("~Event type", ">Count", ">Size", ">Share"), rows)
        show_rest(len(result.types) - len(types), "lighter types")
        say()
        show_table(
            ("~Largest events", ">Seq", ">Turn", ">Size", "~Begins"),
            [
                (e.type, str(e.seq), bare(e.session_turn), byte_size(e.bytes), e.gist)
                for e in first(result.largest, 3, show_all)
            ],
        )
    say()
    _show_advice(result.advice, zone)


def _show_file(result: Breakdown, show_all: bool) -> None:
    form = f"in {plural(result.frames, 'frame')}, {byte_size(result.plain_bytes)} plain"
    show_paragraph(f"{result.session}: {byte_size(result.bytes)} on disk {form if result.compressed else 'as text'}")
    gaps = [str(start) if start == end else f"{start}-{end}" for start, end in first(result.gaps, 5, show_all)]
    more = f" and {len(result.gaps) - len(gaps):,} more" if len(gaps) < len(result.gaps) else ""
    missing = f"missing {', '.join(gaps)}{more}" if gaps else "no gaps"
    seqs = "" if result.last_seq is None else f" (seq 0 to {result.last_seq}, {missing})"
    show_paragraph(f"{plural(result.events, 'event')}{seqs}, {plural(result.turns, 'turn')}")


def _show_causes(result: Breakdown) -> None:
    rows = [
        (
            CAUSES[cause],
            byte_size(size),
            f"{size / result.plain_bytes:.1%}",
            "#" * round(_BAR * size / result.plain_bytes),
        )
        for cause, size in asdict(result.causes).items()
    ]
    show_table(("Cause", ">Size", ">Share", "~"), rows)
    if result.causes.hidden_by_compaction:
        hidden = result.hidden
        show_paragraph(
            f"Hidden: {byte_size(hidden.conversation)} conversation, {byte_size(hidden.tool_output)} tool output, "
            f"{byte_size(hidden.reasoning)} reasoning."
        )


def _show_advice(advice: Advice, zone: tzinfo | None) -> None:
    if advice.command:
        say("Recommended:")
        say(f"  {advice.command}")
    show_paragraph(advice.reason)
    if (cut := advice.cut) and cut.preview:
        show_preview(cut.preview, brief=True)
        if cut.turns_dropped and cut.turns_kept:
            say(f"The kept turns start at {when(cut.kept_from, zone)}.")
    if not advice.command:
        say("`dshslim turnstats` shows what each KEEP would give.")


@click.command()
@analyzer
def overview(name: str, home: str | None, zone: tzinfo | None, show_all: bool, as_json: bool) -> None:
    """Show a session's header, title, model, context use and compactions."""
    with opened(name, home) as (index, _):
        result = library.overview(index)
    if as_json:
        emit_json(result)
        return
    for label, value in _facts(result, zone):
        if label in (_SURFACE, _OLDER_FILE):
            show_paragraph(f"{label:<16}{value}", indent=16)
        elif value is not None:
            say(f"{label:<16}{value}")
    say()
    if not result.compactions:
        say("Never compacted.")
        return
    failed = sum(found.status == "failed" for found in result.compactions)
    say(f"{plural(len(result.compactions), 'compaction')}, {failed:,} failed.")
    shown = last(result.compactions, 8, show_all)
    show_rest(len(result.compactions) - len(shown), "earlier")
    results = {"done": "done", "failed": "FAILED: ", "unfinished": "UNFINISHED", "dshslim": "cut by dshslim"}
    show_table(
        (">Seq", "Time", ">Turn", ">Messages hidden", ">Tokens", "~Result"),
        [
            (
                str(c.seq),
                when(c.time, zone),
                bare(c.session_turn),
                c.messages_hidden,
                c.tokens_hidden,
                results[c.status] + (c.error or ""),
            )
            for c in shown
        ],
    )


def _facts(result: library.Overview, zone: tzinfo | None) -> list[tuple[str, str | None]]:
    header, surface = result.header, result.surface
    window = f", {result.tokens / result.window:.0%} of {result.window:,}" if result.window else ""
    earlier = f" ({result.turns_dropped_earlier:,} more were cut earlier)" if result.turns_dropped_earlier else ""
    replaced = {
        "checkpoint": surface.checkpoints,
        "pruned result": surface.pruned_results,
        "prompt rewrite": surface.prompt_rewrites,
        "other replacement": surface.other_replacements,
        "offloaded image": surface.images_offloaded,
    }
    operations = [plural(surface.appended, "append"), *(plural(n, noun) for noun, n in replaced.items() if n)]
    origin = [
        header.origin,
        "fork" if header.is_seeded else None,
        header.parent_session and f"of {header.parent_session}",
    ]
    return [
        ("Session", header.id),
        ("Title", result.title or "(none)"),
        ("Log", str(result.log)),
        ("Directory", header.cwd),
        ("Origin", " ".join(filter(None, origin)) or None),
        ("Depth", str(header.delegation_depth) if header.delegation_depth else None),
        ("Preset", header.agent_preset),
        ("Model", result.model and f"{result.model} ({result.provider})"),
        ("Size", f"{byte_size(result.bytes)} on disk, {plural(result.events, 'event')}, format {header.version}"),
        ("Turns", f"{result.turns:,}{earlier}"),
        ("Context", f"{plural(result.visible_messages, 'message')}, about {result.tokens:,} tokens{window}"),
        (_SURFACE, ", ".join(operations)),
        ("Created", when(header.created_at, zone)),
        ("First activity", when(result.first_activity, zone)),
        ("Last activity", when(result.last_activity, zone)),
        *(
            (_OLDER_FILE, f"{f.name}, {byte_size(f.bytes)}; DSH ignores it, a cut leaves it")
            for f in result.older_files
        ),
    ]
