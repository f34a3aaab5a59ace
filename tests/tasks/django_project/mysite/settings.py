"""The test adds the settings of docs/django.md, and then calls `add_probe`."""

import django

SECRET_KEY = "only for tests"
TIME_ZONE = "Asia/Kolkata"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["probe", "shop", *["django_tasks"] * (django.VERSION < (6,))]
# The tests and their worker use one file.
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "TEST": {"NAME": "db"}}
}


def add_probe(backend):
    backend["QUEUES"] += ["probe", "probe-paused"]
    backend["OPTIONS"]["backoff"] = (0, 0)
    backend["OPTIONS"]["queues"]["probe"] = {"history": 3600}
    backend["OPTIONS"]["tasks"] |= {
        "probe.tasks.flaky": {"retry_on": "django.db.OperationalError"},
        "probe.tasks.overrun": {"timeout": 0.1, "max_attempts": 1},
        "probe.tasks.crash": {"max_attempts": 1},
        "probe.tasks.tick": {"every": 0.5},
    }
