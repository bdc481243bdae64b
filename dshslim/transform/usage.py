"""DSH's meter and gauge go by the last usage figure, which a new log must bring in line with its context."""

from dshslim.log.rows import Row
from dshslim.session.content import usage_in


def correct_usage(row: Row, input_tokens: int) -> None:
    payload = row.payload()
    figures = [usage for record in payload["stream"] if (usage := usage_in(record))]
    if row.type == "assistant/message" and (not figures or "usage" in payload):
        if not isinstance(payload.get("usage"), dict):
            payload["usage"] = {}
        figures.append(payload["usage"])
    for usage in figures:
        if type(usage.get("outputTokens")) is not int:
            usage["outputTokens"] = 0
        usage["inputTokens"] = input_tokens
        usage.update({key: 0 for key in ("cacheReadTokens", "cacheWriteTokens") if key in usage})
        if "totalTokens" in usage:
            usage["totalTokens"] = input_tokens + usage["outputTokens"]
    row.set_payload(payload)
