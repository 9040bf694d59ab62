"""Comparing what the product says by its facts, so that rewording breaks no test."""


class Saying:
    """Equals any text that has all of these facts."""

    def __init__(self, *facts):
        self.facts = facts

    def __eq__(self, text):
        return isinstance(text, str) and all(fact in text for fact in self.facts)

    def __repr__(self):
        return f"Saying{self.facts}"
