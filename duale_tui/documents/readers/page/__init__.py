"""From words at places on a page to text that reads as the page looks. PDF files and OCR both end here.

1. `phrases` joins words that stand close together into phrases, and phrases on one baseline into rows.
2. `columns` parts the page into regions that are read in turn, such as two columns of prose.
3. `grids` finds the tables among a region's rows, once `bands` has lined up their tall cells.
   Every other row is a line.
4. `prose` joins the lines into paragraphs, and writes them and the tables as Markdown.

`margins` finds the running headers and footers of many pages, which are taken out before step 2.

All distances are in points, with y going up. Thresholds are multiples of the size of the type, so that they hold for
any size. Whatever is misjudged, no step drops a word or joins two figures into one.
"""
