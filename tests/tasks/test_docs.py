"""The task guide and the page on testing run as written, and the reference is complete."""

import inspect
import re
import subprocess
import sys

from blizzard import tasks
from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, ROOT
from tests.tasks.conftest import running_worker
from tests.test_api_docs import call_of, members_of

GUIDE = (ROOT / "docs" / "tasks.md").read_text()


def write_files(directory, *pages):
    """A snippet goes in the file that its first line names, or else in `main.py`."""
    for snippet in re.findall(r"```python\n(.*?)```", "".join(pages), re.DOTALL):
        named = re.match(r"# ([\w/]+\.py)", snippet)
        with (directory / (named[1] if named else "main.py")).open("a") as file:
            file.write(snippet)


def run_python(directory, *arguments, **environment):
    ended = subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_the_guide_runs(borrowed_cluster, tmp_path):
    write_files(tmp_path, GUIDE)
    address = borrowed_cluster.address
    with running_worker(address, tmp_path / "log", "--processes", 1, app="shop:app"):
        run_python(tmp_path, "main.py", BLIZZARD_MASTER=address)


def test_the_page_on_testing_runs(tmp_path):
    write_files(tmp_path, GUIDE, (ROOT / "docs" / "testing-an-app.md").read_text())
    assert "4 passed" in run_python(tmp_path, "-m", "pytest", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


def test_the_reference_lists_every_member():
    app = tasks.App()
    task = app.task(lambda: None)
    examples = app, task.options(), app.call("1-1"), tasks.current()
    actual = {type(each).__name__: members_of(each) for each in examples}
    actual["App"] = {"task" if "task(" in each else each for each in actual["App"]}
    actual["App"].add(call_of("App", tasks.App))
    actual["TaskFailed"] = set(vars(tasks.TaskFailed("1-1", "dead", "")))
    listed = {
        name: set(re.findall(r"^\| `(.*?)` \|", section, re.MULTILINE))
        for name, section in re.findall(r"### `(\w+)`\n(.*?)(?=\n###)", GUIDE, re.DOTALL)
    }
    assert listed == actual
    for option in set(inspect.signature(app.task).parameters) - {"function"}:
        assert re.search(rf"^\| [\w, ]*\b{option}\b", GUIDE, re.MULTILINE)
