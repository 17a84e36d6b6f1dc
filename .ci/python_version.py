"""Tells a user whose Python is too old how to get a newer one, where pip would only refuse it.

It runs in that old Python, as a hook of the package's build.
"""

import platform
import sys

from hatchling.metadata.plugin.interface import MetadataHookInterface

OLDEST = (3, 11)


class PythonVersionHook(MetadataHookInterface):
    def update(self, metadata: dict[str, object]) -> None:
        if sys.version_info < OLDEST:
            sys.exit(
                f"orch needs Python 3.11 or newer, and this is {platform.python_version()}.\n"
                "On a Mac, run `brew install python@3.13`, or use python.org's installer.\n"
                "On any system, with no root: `pip install uv && uv python install 3.13`.\n"
                "Then make the environment anew: `python3.13 -m venv --clear .venv`."
            )
