"""Halves of surrogate pairs, in what the model sees or will see. A provider refuses every request that holds one."""

from typing import Any

from dshslim.log.jsontext import mask_lone_surrogates, well_formed
from dshslim.session.catalog import KIND
from dshslim.session.folds.inbox import inbox_before
from dshslim.session.index import Index


def surrogate_seqs(index: Index) -> set[int]:
    """The events that must lose theirs."""
    seqs = {found.seq for found in index.faults if found.code == "lone-surrogate" and found.seq is not None}
    queued = {item.seq for queue in inbox_before(index, len(index)).values() for item in queue}
    seqs |= queued & index.surrogates
    for seq in sorted(node for node in index.surface if index.kinds[node] == KIND["assistant/message"]):
        # Arguments are JSON inside a string, and DSH parses them before it sends them.
        if b"\\\\ud" in index.line(seq).lower():
            content = index.message(seq)["content"]
            if without_surrogates(content) != content:
                seqs.add(seq)
    for seq in list(seqs):
        # A pruned result must go on matching its original.
        while index.kinds[seq] == KIND["tool/result"] and seq in index.replaced:
            seq = index.replaced[seq][0]
            seqs.add(seq)
    return seqs


def without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, list):
        return [without_surrogates(item) for item in value]
    if not isinstance(value, dict):
        return value
    clean = {well_formed(key): without_surrogates(item) for key, item in value.items()}
    if clean.get("type") == "tool-call" and isinstance(clean.get("arguments"), str):
        clean["arguments"] = mask_lone_surrogates(clean["arguments"].encode()).decode()
    return clean
