"""The actions of Amazon SNS, on Blizzard's topics."""
