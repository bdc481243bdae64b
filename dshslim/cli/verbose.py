from dshslim.cli.options import is_verbose, verbose_option

__all__ = ["is_verbose", "verbose_option"]
