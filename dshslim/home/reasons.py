"""Why a backup was made, in words."""

from dshslim.language import tr, translatable

_BY_COMMAND = {
    "backup": translatable("made on request"),
    "slim": translatable("before a slim"),
    "edit": translatable("before an edit"),
    "repair": translatable("before a repair"),
    "rollback": translatable("before a rollback"),
    "swap": translatable("before a swap"),
    "unretire": translatable("before the chat plugin's retired list was changed"),
    "doctor": translatable("before a fix by doctor"),
    "watch": translatable("before an automatic slim"),
}


def reason_in_words(reason: str) -> str:
    """`reason` is a manifest's. One that this release does not know shows as it is."""
    words = _BY_COMMAND.get(reason.partition(" ")[0])
    return tr(words) if words else reason
