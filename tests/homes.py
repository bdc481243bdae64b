"""Homes that are safe to change."""

import shutil

from tests.rig import FIXTURES


def copy_home(folder, fixture="home"):
    """A writable copy of `fixtures/<fixture>`, at `folder/home`."""
    return shutil.copytree(FIXTURES / fixture, folder / "home", copy_function=shutil.copyfile)
