"""Reading what a command prints."""

import re


def table(text):
    headings, *rows = (re.split(r" {2,}", line.strip()) for line in text.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]
