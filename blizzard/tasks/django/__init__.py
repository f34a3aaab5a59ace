"""A backend for `django.tasks`, and an app that adds `manage.py blizzard_worker`."""

from blizzard.tasks.django.backend import Backend

__all__ = ["Backend"]
