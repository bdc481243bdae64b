"""Messages that dshslim took out of the context. They stay in the log, hidden by a note that replaces them."""

from dshslim.session.index import Index

OWN_SOURCE = "dshslim"
# Stored in users' logs: a new wording must go on recognising these.
TAKEN_OUT_NOTE = "[dshslim took some messages out of the context here. Do not try to recover them.]"
RESULT_NOTE = "[dshslim took this result out of the context. Do not fetch the same content again.]"
BLOCK_NOTE = "[dshslim took out an attachment or other content here, which could not be sent.]"


def is_note(index: Index, seq: int) -> bool:
    return index.sources.get(seq) == OWN_SOURCE and seq in index.replaced


def newest_root(index: Index, seq: int) -> int:
    """The last appended message that this one stands for. A replacement goes with that message's turn."""
    while seq in index.replaced:
        seq = index.replaced[seq][-1]
    return seq


def behind(index: Index, seq: int) -> list[int]:
    """The messages that a note hides; any other message stands for itself."""
    return [one for node in index.replaced[seq] for one in behind(index, node)] if is_note(index, seq) else [seq]


def taken_out(index: Index) -> set[int]:
    return {node for seq in index.replaced if is_note(index, seq) for node in behind(index, seq)}


def is_from_taken_out(index: Index, seq: int) -> bool:
    """Whether a record, such as a list of todos, was written for a reply that has been taken out."""
    return index.last_of("assistant/message", seq) in set(map(index.origin, taken_out(index)))
