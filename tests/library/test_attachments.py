import asyncio

from duale_tui.documents.readers import Document
from duale_tui.library.attachments import RecentFiles


async def test_copies_that_are_asked_for_together_are_read_and_cut_once(tmp_path):
    class SlowReader:
        reads = 0

        async def read(self, path):
            self.reads += 1
            await asyncio.sleep(0.05)
            return Document(path.read_text())

    paths = [tmp_path / f"{name}.md" for name in "abc"]
    for path in paths:
        path.write_text("# Law\n\nFrench law governs.")
    files = RecentFiles(reader := SlowReader())
    first, _, last = await asyncio.gather(*(files.read(path.name, path) for path in paths))
    assert (reader.reads, first.passages is last.passages) == (1, True)
    assert (last.source(0, 5).document, last.source(0, 5).file) == ("c.md", str(paths[2]))
