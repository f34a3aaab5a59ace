"""The backend in a real project: on Django 6 where Python allows, and else on django-tasks.

Django's settings are the whole process's, so the tests are the project's own, in `probe/tests.py`.
"""

import shutil
import sys
from pathlib import Path

from tests.harness.processes import ROOT
from tests.tasks.test_docs import run_python, write_files


def test_the_projects_tests_pass(borrowed_cluster, tmp_path):
    project = shutil.copytree(Path(__file__).with_name("django_project"), tmp_path / "project")
    guide = (ROOT / "docs" / "django.md").read_text()
    if sys.version_info < (3, 12):
        guide = guide.replace("from django.tasks", "from django_tasks")
    write_files(project, guide, '```python\n# mysite/settings.py\nadd_probe(TASKS["default"])\n```')
    (project / "log").touch()
    try:
        output = run_python(project, "manage.py", "test", BLIZZARD_MASTER=borrowed_cluster.address)
    finally:
        print((project / "log").read_text()[-5000:])
    assert "Found 13 test(s)" in output
