"""SQL over CSV files and spreadsheets. It gives the right figure, or refuses and names the cause.

A file becomes sheets of rows (`delimited.py`, or the workbook reader). `layout.py` finds the tables in a sheet, and
`totals.py` the rows that only add up others. `columns.py` gives each column a type, by `numbers.py` and `dates.py`.

Whatever can be read in more than one way is recorded as a doubt, and never guessed. `misreadings.py` refuses a
statement that computes with a doubtful column. `database.py` runs one that meets doubtful rows under both readings, and
refuses it if they disagree. Each refusal names the argument with which the model can settle the matter.
"""
