"""The bytes of the request that DSH would build. Gateways limit these, whatever the model's window is."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from dshslim.log.jsontext import Json, dig, dumps
from dshslim.session.index import Index
from dshslim.session.state import request_config
from dshslim.session.watermark import COUNTED_FORMAT, UPLOAD_MARKER

# DSH's defaults. It shrinks a larger image, and leaves a longer upload for later requests.
_MOST_IMAGE_BYTES, _MOST_UPLOAD_BYTES = 2 << 20, 8 << 20
_DEEPSEEK_ROUTES = ("deepseek-official", "deepseek-account")
_PLUGIN_LIST = 5500  # on those routes DSH also names its plugins, which the log does not record
# What the Messages format puts around the parts that the log holds.
_AROUND_REQUEST, _AROUND_MESSAGE, _AROUND_RESULT, _IMAGE_CAPTION = 400, 32, 64, 550
_AROUND_BLOCK = {"text": 24, "reasoning": 32, "tool-call": 44}


class RequestSize(Struct, frozen=True):
    context: int  # prompt, tools and messages
    images: int  # as base64, which is how DSH sends them unless the provider stores files
    upload: int  # the part of the log that DSH has not sent to DeepSeek yet
    image_count: int

    @property
    def total(self) -> int:
        return self.context + self.images + self.upload


def request_size(index: Index, before: int | None = None) -> RequestSize:
    """The next request, or the one that the reply or attempt at the seq `before` answered."""
    context, images = fixed_bytes(index, before), list[int]()
    for message in _messages(index, before):
        context += text_bytes(message)
        images += image_bytes(message)
    return RequestSize(context, sum(images), upload_bytes(index, before), len(images))


def fixed_bytes(index: Index, before: int | None = None) -> int:
    header = index.last_of("request/header", before)
    tools = 0 if header is None else _length(dig(index.payload(header), "header", "tools"))
    return _AROUND_REQUEST + tools + (_PLUGIN_LIST if _provider(index, before) in _DEEPSEEK_ROUTES else 0)


def message_bytes(message: Json) -> int:
    return text_bytes(message) + sum(image_bytes(message))


def text_bytes(message: Json) -> int:
    size = _AROUND_RESULT + _length(message.get("toolCallId")) if message.get("role") == "tool" else 0
    for block in message["content"]:
        kind = block.get("type")
        if kind == "tool-call":
            # Arguments are sent as the JSON that they are, not as a string.
            arguments = str(block.get("arguments")).encode(errors="replace")
            size += _AROUND_BLOCK[kind] + _length([block.get("id"), block.get("name")]) + len(arguments)
        elif kind in ("text", "reasoning"):
            size += _AROUND_BLOCK[kind] + _length(block.get("text"))
        else:
            size += _IMAGE_CAPTION if kind == "image" else _length(block)
    return size + _AROUND_MESSAGE if size else 0


def image_bytes(message: Json) -> Iterator[int]:
    for block in message["content"]:
        if block.get("type") == "image" and block.get("offloaded") is not True:
            stored = dig(block, "attachment", "bytes")
            yield (min(stored, _MOST_IMAGE_BYTES) + 2) // 3 * 4 if type(stored) is int else 0


def upload_bytes(index: Index, before: int | None = None) -> int:
    if not _uploads(index, before):
        return 0
    size = 0
    for seq in range(_sent_through(index, before) + 1, len(index) if before is None else before):
        if size + index.sizes[seq] > _MOST_UPLOAD_BYTES:
            break
        size += index.sizes[seq]
    return size


def _length(value: Any) -> int:
    return len(dumps(value))


def _messages(index: Index, before: int | None) -> Iterator[Json]:
    if before is None:
        yield from map(index.message, sorted(index.surface))
        return
    offloads = (index.payload(seq)["targets"] for seq in index.seqs_of("image/offload", before) if index.offloaded)
    later = {(target["seq"], at) for targets in offloads for target in targets for at in target["imageIndexes"]}
    for seq in sorted(_surface_before(index, index.surface, before)):
        message = index.message(seq)
        for at, image in enumerate(block for block in message["content"] if block.get("type") == "image"):
            if (seq, at) in later:
                image.pop("offloaded", None)
        yield message


def _surface_before(index: Index, surface: Iterable[int], before: int) -> Iterator[int]:
    nodes = list(surface)
    while nodes:
        if (node := nodes.pop()) < before:
            yield node
        else:
            nodes += index.replaced.get(node, ())


def _provider(index: Index, before: int | None) -> str:
    return str(dig(request_config(index, before), "provider") or "")


def _uploads(index: Index, before: int | None) -> bool:
    """Only DeepSeek's own routes carry the log. One under another name shows by the markers that it leaves."""

    def left_marker(reply: int) -> bool:
        return (index.last_of(UPLOAD_MARKER, reply) or -1) > (index.last_of("step/start", reply) or 0)

    if before is not None and before < len(index) and index.type_of(before) == "assistant/message":
        return left_marker(before)
    now, reply = _provider(index, before), index.last_of("assistant/message", before)
    return now in _DEEPSEEK_ROUTES or (reply is not None and left_marker(reply) and _provider(index, reply) == now)


def _sent_through(index: Index, before: int | None) -> int:
    if before is None:
        return index.sent_through
    seq = index.last_of("step/start", before) or 0  # a request's own marker comes ahead of its reply
    while (marker := index.last_of(UPLOAD_MARKER, seq)) is not None:
        payload, seq = index.payload(marker), marker
        if (dig(payload, "sessionId"), dig(payload, "sessionFormatVersion")) == (index.header.id, COUNTED_FORMAT):
            return through if type(through := payload.get("throughSeq")) is int else -1
    return -1
