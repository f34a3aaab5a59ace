"""The public interface as JSON, read as a user would read it.

Everything is a dict, so that an addition is no difference. An argument has either a `default` or
`required`.
"""

import dataclasses
import inspect
import io
import json
import os
import re
import runpy
import sys
from contextlib import redirect_stdout, suppress
from unittest import mock

import blizzard

from .processes import CURRENT

_MADE_BY_USERS = ("Client", "AsyncClient", "Item", "LocalCluster")
_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
_PAGES = ("/", "/healthz", "/metrics")


def describe_package():
    return {name: _public_object(name) for name in blizzard.__all__}


def describe_command(*words):
    """From `--help`, with all its subcommands."""
    text = _help(words)
    subcommands = [term for term, _ in _section(text, "Commands")]
    return {
        "arguments": {
            str(position): _need(notes) | {"repeats": "..." in term}
            for position, (term, notes) in enumerate(_section(text, "Arguments"))
        },
        "options": {
            flag: _need(notes) | _value_of(term)
            for term, notes in _section(text, "Options")
            for flag in re.findall(r"(?<![^ ])--?[a-z][\w-]*", term)
        },
        "commands": {name: describe_command(*words, name) for name in subcommands},
    }


def describe_launchers():
    files = sorted((CURRENT.root / "bin").iterdir())
    return {
        file.name: "executable" for file in files if not file.suffix and os.access(file, os.X_OK)
    }


def describe_answers(client):
    """The keys of `stats` and `status`, and the settings that a queue has by default."""
    queue = client.create_queue("interface")
    new_queue = json.loads(json.dumps(queue.stats()))
    queue.enqueue(b"gives the queue an age")
    return {"stats of a new queue": new_queue, "status": _shape(client.status())}


def describe_gateway(gateway, operations):
    """Call `describe_answers` first: some metrics need a queue. `/api/` is not public."""
    pages = {path: gateway.request("GET", path) for path in _PAGES}
    refusals = {name: gateway.try_sqs(name)[1].get("__type", "") for name in operations}
    samples = re.findall(r"^(blizzard_\w+)(\S*) ", gateway.request("GET", "/metrics")[2], re.M)
    return {
        "pages": {f"GET {path}": list(reply[:2]) for path, reply in pages.items()},
        "sqs": {name: "InvalidAction" not in refusal for name, refusal in refusals.items()},
        "metrics": {
            name: dict.fromkeys(re.findall(r'(\w+)="', labels), "label") for name, labels in samples
        },
    }


def _public_object(name):
    kind = getattr(blizzard, name)
    if not isinstance(kind, type):
        return {}
    bases = [
        base.__name__
        for base in kind.__mro__[1:-1]
        if base.__module__ == "builtins" or getattr(blizzard, base.__name__, None) is base
    ]
    members = {
        member: _member(getattr(kind, member))
        for member in dir(kind)
        if (member in _PROTOCOLS or not member.startswith("_")) and not hasattr(Exception, member)
    }
    if dataclasses.is_dataclass(kind):
        members |= {field.name: {"kind": "field"} for field in dataclasses.fields(kind)}
    if name in _MADE_BY_USERS:
        members["__init__"] = _member(kind.__init__)
    return {"bases": dict.fromkeys(bases, True), "members": members}


def _member(member):
    if not inspect.isfunction(member):
        return {"kind": "attribute"}
    kind = "coroutine" if inspect.iscoroutinefunction(member) else "method"
    if member.__name__ in _PROTOCOLS:
        return {"kind": kind}
    arguments = {}
    for position, each in enumerate(list(inspect.signature(member).parameters.values())[1:]):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            arguments["*" if each.kind is each.VAR_POSITIONAL else "**"] = {}
            continue
        need = {"required": True} if each.default is each.empty else {"default": repr(each.default)}
        by_position = {} if each.kind is each.KEYWORD_ONLY else {"position": position}
        by_name = {} if each.kind is each.POSITIONAL_ONLY else {"by name": True}
        arguments[each.name] = need | by_position | by_name
    return {"kind": kind, "arguments": arguments}


def _help(words):
    # In this process, since one for each command would take a quarter of a minute.
    with (
        mock.patch.object(sys, "argv", ["blizzard", *words, "--help"]),
        mock.patch.object(sys, "excepthook", sys.excepthook),  # Typer replaces it.
        redirect_stdout(io.StringIO()) as output,
        suppress(SystemExit),
    ):
        runpy.run_module("blizzard", run_name="__main__")
    return output.getvalue()


def _section(text, title):
    """Each entry's term, and its text without the spaces that the terminal's width decides."""
    section = re.search(rf"^{title}:\n((?:  .*\n)+)", text, re.M)
    entries = re.split(r"^  (?=\S)", section[1], flags=re.M)[1:] if section else []
    pairs = [re.split(r"  |\n", entry, maxsplit=1) for entry in entries]
    return [(term, "".join(notes.split())) for term, notes in pairs]


def _need(notes):
    if notes.endswith("required]"):
        return {"required": True}
    default = re.search(r"\[default:([^;\]]*)", notes)
    return {"default": default and default[1]}


def _value_of(term):
    value = {"takes a value": not term.split()[-1].startswith("-")}
    if choices := re.search(r"<(\w+(?:\|\w+)+)>", term):
        value["choices"] = dict.fromkeys(choices[1].split("|"), True)
    return value


def _shape(value):
    if isinstance(value, dict):
        return {name: _shape(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return {"each": _shape(value[0])} if value else {}
    return "number" if type(value) in (int, float) else type(value).__name__
