"""What was added to a PDF page and is no part of its text: the values of form fields, comments, and strokes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from duale_tui.documents.readers.page.phrases import Box
from duale_tui.documents.readers.pdf.calls import string_from
from duale_tui.documents.readers.pdf.graphics import box_around

_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


class Annotation(NamedTuple):
    name: str
    text: str
    box: Box


@dataclass
class Annotations:
    fields: list[Annotation] = field(default_factory=list)
    comments: list[Annotation] = field(default_factory=list)
    struck: list[Box] = field(default_factory=list)
    """The stretches of text that are marked as struck out."""
    strokes: list[Box] = field(default_factory=list)
    """Lines drawn with a pen or a ruler, which may run through text."""


def annotations_of(pdf: pdfium.PdfDocument, page: pdfium.PdfPage, turns: int) -> Annotations:
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            _add(found, annotation, kind, pdf.formenv, turns)
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _add(found: Annotations, annotation: Any, kind: int, form: Any, turns: int) -> None:
    rectangle = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rectangle)
    box = box_around([(rectangle.left, rectangle.bottom), (rectangle.right, rectangle.top)], turns)
    is_hidden = raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN
    if kind == raw.FPDF_ANNOT_WIDGET:
        name, value = _field(annotation, form)
        if value and not is_hidden:
            found.fields.append(Annotation(name, value, box))
        return
    text = string_from(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if text:
        found.comments.append(Annotation("Pending insertion" if kind == raw.FPDF_ANNOT_CARET else "Comment", text, box))
    if is_hidden:
        return
    if kind == raw.FPDF_ANNOT_STRIKEOUT:
        found.struck += list(_quadrilaterals(annotation, turns)) or [box]
    elif kind in (raw.FPDF_ANNOT_LINE, raw.FPDF_ANNOT_INK):
        found.strokes += list(_pen_strokes(annotation, turns)) or [box]


def _field(widget: Any, form: Any) -> tuple[str, str]:
    """Return its name, and what it shows."""
    if not form:
        name, value = (string_from(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
        return name, value
    name = string_from(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or string_from(raw.FPDFAnnot_GetFormFieldName, form, widget)
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in _TICKED:
        return name, "☒" if raw.FPDFAnnot_IsChecked(form, widget) else "☐"
    # A list stores a code for its choice, and shows a label.
    options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
    chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, widget, index)]
    labels = ", ".join(string_from(raw.FPDFAnnot_GetOptionLabel, form, widget, index) for index in chosen)
    return name, labels or string_from(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _quadrilaterals(annotation: Any, turns: int) -> Iterator[Box]:
    corners = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, corners)
        points = (corners.x1, corners.y1), (corners.x2, corners.y2), (corners.x3, corners.y3), (corners.x4, corners.y4)
        yield box_around(points, turns)


def _pen_strokes(annotation: Any, turns: int) -> Iterator[Box]:
    start, end = raw.FS_POINTF(), raw.FS_POINTF()
    if raw.FPDFAnnot_GetLine(annotation, start, end):
        yield box_around([(start.x, start.y), (end.x, end.y)], turns)
    for index in range(raw.FPDFAnnot_GetInkListCount(annotation)):
        points = (raw.FS_POINTF * raw.FPDFAnnot_GetInkListPath(annotation, index, None, 0))()
        if points and raw.FPDFAnnot_GetInkListPath(annotation, index, points, len(points)):
            yield box_around([(point.x, point.y) for point in points], turns)
