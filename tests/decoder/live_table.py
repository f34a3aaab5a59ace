"""A DynamoDB table on a moto server of our own, on loopback."""

import uuid

import boto3

_REGION = "us-east-1"


class LiveTable:
    """It starts with its stream off. Items are tagged, as boto3's client takes them."""

    def __init__(self, endpoint, key_types=None):
        key_types = key_types or {"id": "S"}
        self.name = f"table-{uuid.uuid4().hex[:8]}"
        self.settings = {"region": _REGION, "endpoint": endpoint}
        self.settings |= {"accessKey": "dummy", "secretKey": "dummy"}
        session = boto3.Session("dummy", "dummy", region_name=_REGION)
        self.client = session.client("dynamodb", endpoint_url=endpoint)
        self.client.create_table(
            TableName=self.name,
            KeySchema=[
                {"AttributeName": name, "KeyType": role}
                for name, role in zip(key_types, ("HASH", "RANGE"), strict=False)
            ],
            AttributeDefinitions=[
                {"AttributeName": name, "AttributeType": tag} for name, tag in key_types.items()
            ],
            BillingMode="PAY_PER_REQUEST",
        )

    def enable_stream(self, view_type="NEW_IMAGE"):
        stream = {"StreamEnabled": True, "StreamViewType": view_type}
        self.client.update_table(TableName=self.name, StreamSpecification=stream)

    def put(self, *items):
        for start in range(0, len(items), 25):
            requests = [{"PutRequest": {"Item": item}} for item in items[start : start + 25]]
            self.client.batch_write_item(RequestItems={self.name: requests})

    def delete(self, key):
        self.client.delete_item(TableName=self.name, Key=key)


def item(key, value="x"):
    return {"id": {"S": key}, "v": {"S": value}}
