"""Finding the app that `MODULE:APP` names."""

import importlib
import os
import sys

from blizzard import InvalidArgument
from blizzard.tasks.app import App


def load(target: str, address: str | None, key_file: str | None) -> App:
    """An error in the module's own code is left to show its traceback."""
    module_name, _, name = target.partition(":")
    if not all(map(str.isidentifier, module_name.split("."))) or module_name.endswith(".py"):
        raise InvalidArgument(
            f"{module_name!r} is not a module's name; for shop/jobs.py, write shop.jobs:app"
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise InvalidArgument(
            f"there is no module {module_name!r} in {os.getcwd()} or on Python's path; "
            "start the worker in the directory that holds it"
        ) from None
    app = getattr(module, name, None)
    if not isinstance(app, App):
        others = [each for each, value in vars(module).items() if isinstance(value, App)]
        remedy = f"try {module_name}:{others[0]}" if others else "give it one, `app = App()`"
        raise InvalidArgument(f"{module_name} has no App named {name!r}; {remedy}")
    if address is not None or key_file is not None:
        app.close()
        link = app._link
        link.address = link.address if address is None else address
        link.key_file = link.key_file if key_file is None else key_file
    return app
