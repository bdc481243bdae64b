"""`--verbose`, for whichever part of a command has details to show."""

import click

verbose_option = click.option(
    "--verbose",
    "-v",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, given: ctx.meta.update(verbose=given),
    help="Show the details too: exact figures, the settings that are kept, and each check.",
)


def is_verbose() -> bool:
    ctx = click.get_current_context(silent=True)
    return bool(ctx and ctx.meta.get("verbose"))
