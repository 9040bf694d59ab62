"""A made-up company's month, with losses planted in it. The guide, the demo, the tests and the benchmarks share it.

It shares no code with the product, so that its answer is an independent one.
"""
