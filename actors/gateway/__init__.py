"""The gateway: SQS, SNS, a dashboard and metrics over HTTP. An ordinary client, with no state."""
