"""The commands that add, take and follow messages."""


def count_of_messages(count: int) -> str:
    return "1 message" if count == 1 else f"{count} messages"
