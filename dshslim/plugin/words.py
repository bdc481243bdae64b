"""The sentences for a person that stand in the JavaScript. `install.json` takes their translations to it."""

from dshslim.language import translatable

CHAT_WORDS = (
    translatable("A turn, a job, a subagent or a goal is at work. Nothing was changed. Send /slim again afterwards."),
    translatable("DSH could not close the session. Nothing was changed."),
    translatable("The slim failed: {error}"),
    translatable("dshslim cannot slim open sessions in this release of DSH. Quit DSH, then run `dshslim slim`."),
    translatable(
        "dshslim can slim only a main session that was opened after the plugin was loaded. Restart DSH, then send "
        "/slim again."
    ),
    translatable("An ACP client would lose this session. Close it there, then run `dshslim slim`."),
    translatable("dshslim is already at work on this session. Wait a moment."),
    translatable("Make this session small again; what is taken out stays searchable"),
    translatable("[turns to keep]"),
    translatable("The request was cancelled."),
    translatable("dshslim did not answer in time."),
    translatable("The answer of dshslim could not be understood."),
)
