import pytest

from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.settings import Settings, check_queue_name


def test_tolerate_sets_the_copies():
    assert Settings().copies == 2
    assert Settings().changed({"tolerate": 0}).copies == 1
    assert Settings(tolerate=3).changed({}).copies == 4


@pytest.mark.parametrize("value", [-1, limits.TOLERATE_MAX + 1, 1.5, "1", None, True])
def test_bad_value_names_its_setting(value):
    with pytest.raises(InvalidArgument, match="tolerate"):
        Settings().changed({"tolerate": value})


@pytest.mark.parametrize(
    ("name", "hint"), [("tolerant", "did you mean tolerate"), ("zzz", "there are .*tolerate")]
)
def test_unknown_setting_gets_a_hint(name, hint):
    with pytest.raises(InvalidArgument, match=hint):
        Settings().changed({name: 1})


@pytest.mark.parametrize("name", ["a", "Orders_2.eu-west", "x" * 200])
def test_good_queue_name(name):
    assert check_queue_name(name) == name


@pytest.mark.parametrize("name", ["", "x" * 201, "a b", "a/b", "é", "a\n", b"bytes", None])
def test_bad_queue_name(name):
    with pytest.raises(InvalidArgument, match="is not a queue name"):
        check_queue_name(name)
