"""A file that a person wrote in an editor."""

import codecs


def decode_saved(raw: bytes) -> str:
    """UTF-8, or UTF-16 with its mark, as Notepad and PowerShell save it. Raises UnicodeDecodeError."""
    return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
