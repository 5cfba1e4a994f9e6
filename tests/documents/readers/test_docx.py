from tests.documents.readers.files import docx, paragraph, run, word_document, word_table


def level(depth, text, form="decimal", more=""):
    settings = f'<w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/>{more}'
    return f'<w:lvl w:ilvl="{depth}">{settings}</w:lvl>'


def item(text, depth, list_id=1, more=""):
    return paragraph(text, f'{more}<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>')


NUMBERING = f"""
<w:abstractNum w:abstractNumId="0">
{level(0, "Article %1", "upperRoman")}{level(1, "%1.%2", more="<w:isLgl/>")}{level(2, "(%3)", "lowerLetter")}
</w:abstractNum>
<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>
<w:num w:numId="2"><w:abstractNumId w:val="0"/>
<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>
"""


def blocks(document):
    return document.text.split("\n\n")


def test_automatic_numbers_are_those_that_word_shows(read):
    items = [("Term", 0), ("Start", 1), ("one", 2), ("two", 2), ("End", 1), ("again", 2), ("Fees", 0), ("Due", 1)]
    body = "".join(item(*each) for each in items) + item("Annex", 0, list_id=2) + item("Plain", 0, list_id=0)
    assert blocks(read("a.docx", docx(body, numbering=NUMBERING))) == [
        *["Article I Term", "1.1 Start", "    (a) one", "    (b) two", "1.2 End", "    (a) again"],
        *["Article II Fees", "2.1 Due", "Article IX Annex", "Plain"],
    ]


def test_tracked_changes_are_accepted_and_named_and_a_deleted_clause_takes_no_number(read):
    changed = f"<w:p>{run('It is ')}<w:ins>{run('not ')}</w:ins><w:del>{run('very ')}</w:del>{run('liable.')}</w:p>"
    deleted = item("", 0, more="<w:rPr><w:del/></w:rPr>")
    document = read("a.docx", docx(changed + deleted + item("Term", 0), numbering=NUMBERING))
    assert blocks(document) == [
        "It is not liable. [Pending tracked change: after “It is”, ~~very~~ is replaced by “not”]",
        "Article I Term",
    ]


def test_struck_hidden_and_raised_text_does_not_change_the_meaning(read):
    raised = run("2", '<w:vertAlign w:val="superscript"/>')
    body = f"<w:p>{run('not', '<w:strike/>')}{run(' secret', '<w:vanish/>')}{run(' 500')}{raised}</w:p>"
    assert read("a.docx", docx(body)).text == "~~not~~ 500^2"


def test_notes_comments_text_boxes_and_footers_are_read_once(read):
    box = f"<w:txbxContent>{paragraph('Boxed')}</w:txbxContent>"
    body = f"""<w:p>{run("Pay 50")}<w:r><w:footnoteReference w:id="7"/><w:commentReference w:id="7"/></w:r>
    <w:r><w:AlternateContent><w:Choice>{box}</w:Choice><w:Fallback>{box}</w:Fallback></w:AlternateContent></w:r></w:p>
    <w:sdt><w:sdtContent>{paragraph("Controlled")}</w:sdtContent></w:sdt>"""
    parts = {
        "footnotes": f'<w:footnote w:id="7">{paragraph("Net.")}</w:footnote>',
        "comments": f'<w:comment w:id="7" w:author="Ann">{paragraph("Too low")}</w:comment>',
        "footer": paragraph("Draft") * 2,
    }
    assert blocks(read("a.docx", docx(body, **parts))) == [
        *["Pay 50[^1]", "[^1]: Net.", "Comment by Ann: Too low", "Boxed", "Controlled"],
        *["# Headers and footers", "Draft"],
    ]


def test_merged_and_nested_cells_stay_in_their_columns(read):
    wide = '<w:tcPr><w:gridSpan w:val="2"/></w:tcPr>' + paragraph("Both")
    nested = word_table([map(paragraph, "ab"), map(paragraph, "cd")])
    rows = [[wide, paragraph("Last")], ["<w:tcPr><w:vMerge/></w:tcPr>", nested, paragraph("x|y")]]
    assert read("a.docx", docx(word_table(rows))).text.splitlines() == [
        "| Both |  | Last |",
        "| --- | --- | --- |",
        "|  | a / b; c / d | x\\|y |",
    ]


def test_only_what_the_file_calls_a_heading_is_one(read):
    clause = "The supplier shall deliver the goods within ten days of each order."
    document = read("a.docx", word_document("Lease", {"Rent": "# of rooms", clause: "CAPITALS"}))
    assert blocks(document) == ["# Lease", "## Rent", "\\# of rooms", clause, "CAPITALS"]


def test_a_strict_file_reads_like_any_other(read):
    assert read("a.docx", docx(paragraph("Same"), "http://purl.oclc.org/ooxml/wordprocessingml/main")).text == "Same"
