"""The plain values that programs pass in and get back, and the checks on them."""
