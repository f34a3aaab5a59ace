"""The formats of Amazon SNS, and how they map to topics. No I/O."""
