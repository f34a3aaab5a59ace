"""A Celery application that knows nothing of Blizzard but the gateway's address."""

import os
from pathlib import Path

from celery import Celery


def make_app(gateway_url):
    app = Celery("marks", broker=gateway_url.replace("http://", "sqs://key:secret@"))
    app.conf.broker_transport_options = {"region": "us-east-1", "is_secure": False}
    app.conf.task_acks_late = True

    @app.task(name="mark")
    def mark(path):
        Path(path).touch()

    return app


if __name__ == "__main__":
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    make_app(os.environ["GATEWAY_URL"]).worker_main(["worker", "--concurrency=2", *quiet])
