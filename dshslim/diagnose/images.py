"""The images that the next request would carry, and their files."""

import hashlib
import re
from pathlib import Path

from msgspec import Struct

from dshslim.check.request import image_bytes
from dshslim.diagnose.findings import Remedy, Treatment
from dshslim.language import tr
from dshslim.log.jsontext import dig
from dshslim.rewrite.edits import Block, Edits, images_in
from dshslim.session.index import Index

_ID = re.compile("sha256:([0-9a-f]{64})")


class Image(Struct, frozen=True):
    block: Block
    digest: str | None
    bytes: int  # in a request, as base64

    def file_in(self, home: Path) -> Path | None:
        return home / "attachments" / "v1" / "objects" / self.digest[:2] / self.digest if self.digest else None

    def is_lost_from(self, home: Path) -> bool:
        """DSH checks the file against its name. One that we may not read is not lost."""
        if (path := self.file_in(home)) is None:
            return False
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() != self.digest
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)


def sent_images(index: Index) -> list[Image]:
    """Oldest first."""
    return [_image(index, block) for block in images_in(index)]


def _image(index: Index, block: Block) -> Image:
    image = index.message(block.seq)["content"][block.position]
    id = dig(image, "attachment", "attachmentId")
    named = _ID.fullmatch(id) if isinstance(id, str) else None
    return Image(block, named[1] if named else None, sum(image_bytes({"content": [image]})))


def as_notes(images: list[Image]) -> Remedy:
    edits = Edits(notes=frozenset(image.block for image in images))
    return Remedy(
        Treatment.NOTE,
        tr("Replace images with short notes ({count:,}). The text around them stays.", count=len(images)),
        edits=edits,
    )
