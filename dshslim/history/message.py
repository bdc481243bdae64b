"""One entry of a history."""

from typing import Literal, get_args

from msgspec import Struct

from dshslim.session.sources import Voice

# In the order in which search prefers them.
Role = Literal["user", "assistant", "summary", "notice", "call", "tool", "reasoning"]
ROLES: tuple[Role, ...] = get_args(Role)


class Message(Struct, gc=False):
    """A reply of the model is up to three kinds of these: its reasoning, its text and each tool call."""

    turn: int  # counted over the whole history; 0 is before the first turn
    time: int
    role: Role
    id: str
    text: str
    name: str = ""  # of the tool, or of the source of a notice or of a chat member's words
    is_recall: bool = False  # the agent's own search or export, or what that printed
    undone: bool = False  # in a turn that a rollback discarded


def role_label(role: Role, name: str) -> str:
    """Only the owner is called the user."""
    return Voice.CHAT if role == "user" and name else role


def speaker(role: Role, name: str, undone: bool) -> str:
    return f"{role_label(role, name)} {name}".strip() + (" (undone)" if undone else "")
