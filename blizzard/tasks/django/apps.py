"""What Django reads when this package is in `INSTALLED_APPS`."""

from django.apps import AppConfig


class BlizzardConfig(AppConfig):  # type: ignore[misc]
    name = "blizzard.tasks.django"
    label = "blizzard"
