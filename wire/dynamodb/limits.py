"""How large and how deep a record may be. Each limit is well above DynamoDB's own."""

from blizzard.wire.limits import MESSAGE_BYTES_MAX, MIB

# Two images of a 400 KB item reach about 6 MB as JSON, when every character needs an escape.
RECORD_SIZE_MAX = MESSAGE_BYTES_MAX
NESTING_MAX = 100
# Each member, list, gzip and aggregate on the way to a record counts. A service adds up to five.
WRAPPERS_MAX = 32
# Above 38 digits and 1E+126, yet low enough that 1E+999999999 is never spelt out.
DIGITS_MAX = 200

TOO_LARGE = (
    f"larger than the limit of {RECORD_SIZE_MAX // MIB} MiB; a DynamoDB item is 400 KB at most"
)
TOO_DEEP = f"nested deeper than the limit of {NESTING_MAX} levels; DynamoDB allows 32"
