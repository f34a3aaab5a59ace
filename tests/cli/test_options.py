"""The commands and flags that scripts may rely on, and the forms of their values."""

import pytest
import typer
from typer.testing import CliRunner

import blizzard
from blizzard.cli.app import make_app
from blizzard.cli.options import parse_duration

CLIENT = "--master --key-file"
ETCD = "--etcd --group --etcd-ca --etcd-cert --etcd-key"
SERVER = "--advertise --publish-port --key-file --insecure"
SETTINGS = (
    "--tolerate --window --max-attempts --backoff --max-hold --max-bytes --history "
    "--dedup-window --dead-queue --retention --concurrency --tenant-concurrency --rate "
    "--tenant-rate --jitter"
)
TOPIC_SETTINGS = "--tolerate --retention --dedup-window"
SENDING = f"--format --as-of --key --delay --ttl --header --priority --tenant --ids {CLIENT}"
FLAGS = {
    "up": "--dir --nodes --listen --gateway --no-gateway --access-keys --allow-host "
    "--key-file --insecure --uuid-ids --encrypted-disks",
    "master": f"--dir --listen --dead-after --max-history {ETCD} {SERVER}",
    "node": f"--dir --master --listen --zone --max-bytes {SERVER}",
    "enqueue": f"{SENDING} --after",
    "publish": SENDING,
    "dequeue": f"--count --wait --format {CLIENT}",
    "result": f"--wait --format {CLIENT}",
    "work": f"--concurrency --timeout --result {CLIENT}",
    "worker": f"--queue --processes --concurrency --until-idle --quiet {CLIENT}",
    "track": f"--queue --dedup-id --json {CLIENT}",
    "cancel": CLIENT,
    "revoke": CLIENT,
    "status": f"--json {CLIENT}",
    "retire": CLIENT,
    "abandon": f"--yes {CLIENT}",
    "backup": f"--busy-rate --timeout {CLIENT}",
    "restore": "--dir --nodes --check",
    "recover": "--dir",
    "promote": f"--dir {ETCD} --alone --yes",
    "decode": "--config --schema --time-column --delete-column --as-of",
    "decoder": "--config --schema --key --sqlite --table --jsonl --to-queue --to-topic "
    f"--to-brokers --producer-config --rejects --positions --until-idle {CLIENT} "
    "--postgres --publish --snapshot --verify --mend --scan-rate",
    "gateway": f"--listen {CLIENT} --access-keys --tls-cert --tls-key --allow-host --insecure "
    "--uuid-ids --encrypted-disks",
    "queue create": f"{SETTINGS} --if-exists {CLIENT}",
    "queue set": f"{SETTINGS} {CLIENT}",
    "queue list": f"--prefix --names {CLIENT}",
    "queue peek": f"--count --after --format {CLIENT}",
    "queue pause": CLIENT,
    "queue resume": CLIENT,
    "queue redrive": CLIENT,
    "queue purge": f"--yes {CLIENT}",
    "queue delete": f"--yes {CLIENT}",
    "topic create": f"{TOPIC_SETTINGS} --if-exists {CLIENT}",
    "topic set": f"{TOPIC_SETTINGS} {CLIENT}",
    "topic list": f"--prefix --names {CLIENT}",
    "topic subscribe": f"--where --scope --since --fallback {CLIENT}",
    "topic subscriptions": f"--json {CLIENT}",
    "topic unsubscribe": CLIENT,
    "topic delete": f"--yes {CLIENT}",
    "schedule set": f"--cron --every --timezone --overlap --catch-up {CLIENT}",
    "schedule list": f"--json {CLIENT}",
    "schedule delete": CLIENT,
    "keys init": "--dir",
    "keys add": "--role --queue --publish --subscribe --dir",
    "keys list": "--dir",
    "keys revoke": "--dir",
}


def flags_by_command(command, *path):
    if hasattr(command, "commands"):
        for name, each in command.commands.items():
            yield from flags_by_command(each, *path, name)
    else:
        options = [each for each in command.params if each.param_type_name == "option"]
        yield " ".join(path), {flag for each in options if not each.hidden for flag in each.opts}


def test_the_commands_have_exactly_the_flags_listed():
    listed = {command: set(flags.split()) for command, flags in FLAGS.items()}
    assert dict(flags_by_command(typer.main.get_command(make_app()))) == listed


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("30s", 30), ("5m", 300), ("2h", 7200), ("1.5", 1.5), ("0", 0)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1", "nan", "5 parsecs", "ms"])
def test_bad_durations(text):
    with pytest.raises(typer.BadParameter, match="500ms, 30s or 2h"):
        parse_duration(text)


def test_version_is_the_package_s():
    result = CliRunner().invoke(make_app(), ["--version"])
    assert (result.exit_code, result.output) == (0, f"blizzard {blizzard.__version__}\n")
