"""How an audit stops a run at the moment that a rule is broken."""


class Breach(AssertionError):
    def __init__(self, kind: str, text: str) -> None:
        super().__init__(f"{kind}: {text}")
        self.kind, self.text = kind, text
