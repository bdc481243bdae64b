"""Change what the model is sent, and drop no turn from the log."""

from dshslim.home.locate import Session
from dshslim.ops.pipeline import Run
from dshslim.ops.slim import Slim
from dshslim.rewrite.edits import Edits
from dshslim.rewrite.options import Options


class Edit(Slim):
    name = "edit"

    def __init__(self, session: Session, edits: Edits, run: Run | None = None) -> None:
        super().__init__(session, Options(keep="all"), run, edits)

    @property
    def has_gain(self) -> bool:
        return self.preview.edits is not None
