"""Tables: the same questions asked of many documents, with one Task for each cell.

`tables.Tables` is the way in. What is stored is in `model.py`, and `cell.py` works out from it what a cell shows.
"""
