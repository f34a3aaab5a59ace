"""Nothing of the release's public interface goes or changes. Additions pass."""

import pytest

import blizzard

from . import interface
from .compare import assert_kept, losses
from .gateway_calls import Gateway
from .processes import CURRENT
from .stored import manifest

OLD = manifest("interface")


def test_the_package():
    assert breaks(OLD["package"], interface.describe_package()) == []


def test_the_command():
    assert breaks(OLD["command"], interface.describe_command()) == []


def test_the_launchers():
    assert_kept(OLD["launchers"], interface.describe_launchers())


def test_the_answers_of_a_cluster_and_its_gateway(tmp_path):
    with CURRENT.up(tmp_path) as (address, url), blizzard.Client(address) as client:
        assert_kept(OLD["answers"], interface.describe_answers(client))
        assert_kept(OLD["gateway"], interface.describe_gateway(Gateway(url), OLD["gateway"]["sqs"]))


@pytest.mark.parametrize(
    ("arguments", "is_compatible"),
    [
        ({"a": {"required": True, "position": 0}, "b": {"default": "1"}}, True),
        ({"a": {"default": "0", "position": 0}, "b": {"default": "1"}, "c": {}}, True),
        ({"a": {"required": True, "position": 0}}, False),
        ({"a": {"required": True, "position": 1}, "b": {"default": "1"}}, False),
        ({"a": {"required": True, "position": 0}, "b": {"default": "2"}}, False),
        ({"a": {"required": True, "position": 0}, "b": {"required": True}}, False),
        ({"a": {"position": 0}, "b": {"default": "1"}, "c": {"required": True}}, False),
    ],
)
def test_what_counts_as_a_break(arguments, is_compatible):
    old = {"a": {"required": True, "position": 0}, "b": {"default": "1"}}
    assert (breaks(old, arguments) == []) == is_compatible


def breaks(old, new):
    """An argument may cease to be required, but an old call must not need a new one."""
    lost = [line for line in losses(old, new) if not line.endswith("/required is gone")]
    return lost + list(new_requirements(old, new))


def new_requirements(old, new, where=""):
    for name, part in new.items():
        if isinstance(part, dict) and name in old:
            yield from new_requirements(old[name], part, f"{where}/{name}")
        elif isinstance(part, dict) and part.get("required") is True:
            yield f"{where}/{name} is new and required"
