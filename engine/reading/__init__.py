"""Numbers from what a script printed or wrote, in the formats that it already uses.

formats/    turns a file into blocks of rows
sources.py  says which attempt wrote each row, and leaves out the rows that are not this phase's
steps.py    says where in the run each row stands
pieces.py, ordering.py and series.py  put one name's values in order, and take its score
gathering.py  settles every name of a phase, over all of the plan's reads
items.py    does the same for an evaluation's rows
"""
