"""The scenarios that are kept out of tuning, so that they measure the kit on faults it was not made for.

Do not read them, or run the kit on them, while you work on the traffic or the search. They were made as those in
tuning.py were.
"""

HELD = []
