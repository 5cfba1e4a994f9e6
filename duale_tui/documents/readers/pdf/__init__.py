"""PDF files. They store only what is drawn where, so words, tables, strokes and scans are worked out from that.

| Module | Job |
|---|---|
| `calls` | Calls into pdfium |
| `graphics` | A page's lines, fills and pictures |
| `annotations` | Its form fields, comments and strike marks |
| `words` | Its words, and how each looks |
| `pages` | Those put together, with OCR for what they do not explain |
| `whole` | The document, laid out by the `page` package |
"""
