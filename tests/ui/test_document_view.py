"""The document viewer in a document of many pieces, and choosing a document with the mouse."""

from textual.selection import SELECT_ALL

from tests.ui.test_sources import answered, folder, highlighted, passage, reader  # noqa: F401 - two are fixtures


async def test_the_passage_stays_in_view_through_a_resize_until_the_user_scrolls(reader):  # noqa: F811
    async with reader(size=(100, 40)) as user:
        await answered(user, "Done.", await passage(user.library, "zebra90"))
        await user.press("ctrl+s")
        await user.sees("▌ The words of clause 90")
        await user.pilot.resize_terminal(36, 12)
        await user.settles()
        assert highlighted(user)[0] == "90. Clause 90"
        await user.press("G")
        await user.pilot.resize_terminal(100, 40)
        await user.sees("zebra119.", "100%", without=["zebra90."])


async def test_a_selection_that_leaves_the_view_takes_only_what_is_in_it(reader):  # noqa: F811
    async with reader(size=(100, 20)) as user:
        await answered(user, "Done.", await passage(user.library, "zebra90"))
        await user.press("ctrl+s")
        await user.sees("▌ The words of clause 90")
        text, _ = user.app.screen.viewer.view.get_selection(SELECT_ALL)
        assert "about zebra90.\n\n## 91. Clause 91" in text
        assert "zebra80" not in text
        assert "zebra100" not in text


async def test_a_click_on_a_name_after_an_at_sign_completes_it(reader):  # noqa: F811
    async with reader() as user:
        await user.press("@")
        await user.click("my [b]notes.txt")
        await user.sees(without=["in the Library ─"])
        assert (user.draft, user.app.focused) == ('@"old/my [b]notes.txt" ', user.app.main.composer)
