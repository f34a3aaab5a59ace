"""Where a decoder's records come from: a queue, Kafka, Kinesis or DynamoDB Streams."""
