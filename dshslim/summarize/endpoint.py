"""Where a request goes, with which key and to which model."""

import os
import re
from urllib.parse import urlsplit

from msgspec import Struct

from dshslim.errors import UsageError
from dshslim.language import tr
from dshslim.session.index import Index
from dshslim.session.state import request_config

KEY_VARIABLE, URL_VARIABLE = "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL"
DEFAULT_URL = "https://api.deepseek.com/anthropic"
DEFAULT_MODEL = "deepseek-flash"


class Endpoint(Struct, frozen=True):
    root: str  # without /v1
    model: str

    @property
    def url(self) -> str:
        return f"{self.root}/v1/messages"


def find_endpoint(index: Index, model: str | None = None) -> Endpoint:
    # An empty value is refused, as in DSH: a script whose variable came out empty did not mean the public API.
    url = os.environ.get(URL_VARIABLE, DEFAULT_URL).strip()
    if not _is_root(url):
        # The value is not shown, since it may hold a password.
        what = tr(
            "{url_variable} is not an http(s) address without user name, password, query or fragment",
            url_variable=URL_VARIABLE,
        )
        raise UsageError(
            "bad-base-url", what, tr("Correct it, or unset it to use {default_url}.", default_url=DEFAULT_URL)
        )
    return Endpoint(url.rstrip("/").removesuffix("/v1"), model or session_model(index) or DEFAULT_MODEL)


def session_model(index: Index) -> str | None:
    """The model of the last request, if DeepSeek served it."""
    match request_config(index):
        case {"provider": str(provider), "model": str(model)} if provider.startswith("deepseek"):
            return model
    return None


def read_key() -> str:
    """From the environment only: a key that DSH has stored may belong to an address set in one of its profiles."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key:
        hint = tr(
            "Set it in this shell; dshslim does not read keys that DSH has stored. Without --summarize, none is needed."
        )
        raise UsageError("no-api-key", tr("{key_variable} is not set", key_variable=KEY_VARIABLE), hint)
    if not re.fullmatch(r"[!#-&(-~]+", key):
        what = tr("{key_variable} holds a space, a quote or a character that is not ASCII", key_variable=KEY_VARIABLE)
        raise UsageError("bad-api-key", what, tr("Set it to the key alone."))
    return key


def _is_root(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_host and "@" not in parts.netloc and not re.search(r"[?#\s]", url)
