from tests.builder import PROVIDER, START, TOOL, Log, text  # noqa: F401
