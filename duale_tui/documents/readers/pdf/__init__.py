"""PDF files. They store only what is drawn where, so words, tables, strokes and scans are worked out from that.

`graphics` lists a page's lines, fills and pictures, and `annotations` its form fields and comments. `words` finds
its words and how each looks. `pages` puts those together, and has OCR read what they do not explain. `whole` takes
out the headers and footers, and writes the document with the layout in the `page` package.
"""

from duale_tui.documents.readers.pdf.whole import read

__all__ = ["read"]
