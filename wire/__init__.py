"""Bytes to values and back. Nothing here touches a socket, a file or a clock."""
