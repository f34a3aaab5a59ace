"""`blizzard keys`, and the files that it makes."""

import json

import pytest
from typer.testing import CliRunner

from blizzard import Client, InvalidArgument
from blizzard.actors.runtime.security.keys import read_allow_list, read_key
from blizzard.cli.app import make_app


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def keys(directory):
    def run(*arguments):
        command = ["keys", *arguments, "--dir", str(directory)]
        return CliRunner().invoke(make_app(), command, catch_exceptions=False).stdout

    run("init")
    return run


def test_making_listing_and_revoking(keys, directory):
    assert keys("add", "shop", "--queue", "a", "--queue", "b") == f"{directory / 'shop.key'}\n"
    keys("add", "rack-2", "--role", "member")
    keys("revoke", "admin")
    assert [line.split() for line in keys("list").splitlines()] == [
        ["member", "member", "valid"],
        ["admin", "admin", "revoked"],
        ["shop", "client", "valid", "a", "b"],
        ["rack-2", "member", "valid"],
    ]
    assert {path.stat().st_mode & 0o777 for path in directory.iterdir()} == {0o600}
    serving = {path.stem for path in directory.glob("*.key") if read_key(path).cluster_secret}
    assert serving == {"member", "rack-2"}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("init", "has keys already"),
        ("add admin --role admin", "choose another name"),
        ("add ../up --queue a", "cannot name a key"),
        ("add shop", "give --queue"),
        ("add shop --role admin --queue a", "has every queue"),
        ("add shop --queue a.dead", "goes with its queue"),
        ("add shop --queue a,b", "a,b"),
        ("revoke nobody", "no key is named"),
    ],
)
def test_a_mistake_changes_nothing(keys, directory, arguments, advice):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    with pytest.raises(InvalidArgument, match=advice):
        keys(*arguments.split())
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(keys, directory, encoding):
    for name, read in [("admin.key", read_key), ("allowed.json", read_allow_list)]:
        path = directory / name
        before = read(path)
        path.write_text(path.read_text(), encoding, newline="\r\n")
        assert read(path) == before


@pytest.mark.parametrize(
    ("harm", "advice"),
    [
        (lambda path: path.chmod(0o640), "run `chmod 600 "),
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b"\xff"), "is damaged"),
        (lambda path: path.write_text(path.read_text().replace("=", "")), "is damaged"),
        (lambda path: path.with_name("allowed.json").replace(path), "is not a key file"),
        (lambda path: path.write_text('{"format": 2}'), "upgrade Blizzard"),
    ],
)
def test_a_bad_key_file_is_refused_with_the_remedy(keys, directory, harm, advice):
    harm(directory / "admin.key")
    with pytest.raises(InvalidArgument, match=advice):
        Client(key_file=directory / "admin.key")


def test_a_misspelt_revocation_is_not_overlooked(keys, directory):
    path = directory / "allowed.json"
    allowed = json.loads(path.read_text())
    allowed["keys"][0]["revokd"] = True
    path.write_text(json.dumps(allowed))
    with pytest.raises(InvalidArgument, match="revokd"):
        read_allow_list(path)
