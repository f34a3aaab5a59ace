"""What decoders leave part way through a stream, and what they make of the rest."""

import json

from ..streams import DECODERS
from .saving import save_archive, save_manifest


def _change(event, id, second, table="orders", **attributes):
    key = {"id": {"N": str(id)}}
    change = {
        "ApproximateCreationDateTime": 1_714_564_800 + second,
        "SequenceNumber": str(100 * second),
        "Keys": key,
        "OldImage" if event == "REMOVE" else "NewImage": key | attributes,
    }
    source = f"arn:aws:dynamodb:us-east-1:123456789012:table/{table}/stream/2024-05-01T00:00:00.000"
    return id % 2, json.dumps({"eventName": event, "eventSourceARN": source, "dynamodb": change})


# Each is a partition and a body. A bad record in each partition shows if it is read twice.
_BEFORE = [
    _change("INSERT", 1, 10, status={"S": "placed"}, total={"N": "12.5"}),
    _change("INSERT", 2, 11, status={"S": "placed"}, Status={"S": "differs only in case"}),
    _change("INSERT", 3, 12, items={"L": [{"M": {"gift": {"BOOL": True}}}]}, seal={"B": "AP8="}),
    _change("INSERT", 4, 13, status={"S": "placed"}, total={"N": "1" + "0" * 30}),
    _change("INSERT", 5, 14, status={"S": "placed"}),
    (0, "not JSON"),
    (1, "not UTF-8: \xff"),
    _change("MODIFY", 1, 20, status={"S": "shipped"}, total={"N": "12.5"}),
    _change("REMOVE", 4, 21),
]
_AFTER = [
    _change("INSERT", 6, 30, status={"S": "placed"}, Status={"S": "again"}, note={"S": "new"}),
    _change("REMOVE", 5, 31),
    # Only what the table remembers of its keys and its source keeps these three out.
    _change("MODIFY", 1, 15, status={"S": "late"}),
    _change("MODIFY", 4, 16, status={"S": "late"}),
    _change("INSERT", 7, 32, table="another"),
    (0, "still not JSON"),
    _change("MODIFY", 2, 33, status={"S": "paid"}),
]


def make(scratch):
    manifest = {"before": _BEFORE, "after": _AFTER}
    for name, decode in DECODERS.items():
        directory = scratch / name
        directory.mkdir()
        decode(directory, _BEFORE)
        save_archive(name, directory)
        manifest[name] = decode(directory, _BEFORE + _AFTER)
    assert [row["id"] for row in manifest["decoder-table"]["rows"]] == [1, 2, 3, 6]
    assert len(manifest["decoder-table"]["rejects"]) == 4
    assert [len(each) for each in manifest["decoder-lines"].values()] == [13, 3]
    save_manifest("decoder", manifest)
