"""`blizzard worker`: one process holds the messages, and its children run the calls.

A task may hold the GIL, hang or crash. The process that holds the messages runs no task, so it can
always stop one, give the calls behind it to others, and say which call a death belongs to.
"""
