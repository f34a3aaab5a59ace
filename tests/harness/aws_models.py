"""Has boto3's sessions share Amazon's descriptions of its services, which are slow to read."""

from functools import cache

import botocore.session

_create_loader = cache(botocore.session.create_loader)


def share_models(*services):
    """Those of `services` are read now."""
    botocore.session.create_loader = _create_loader
    loader = botocore.session.Session().get_component("data_loader")
    for service in services:
        loader.load_service_model(service, "service-2", api_version=None)
        loader.load_service_model(service, "endpoint-rule-set-1", api_version=None)
    loader.load_data_with_path("endpoints")
