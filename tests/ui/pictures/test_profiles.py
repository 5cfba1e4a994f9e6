"""A picture of the profile picker."""

from duale_tui.config.settings import Profile
from tests.ui.test_profile_picker import pick


async def test_profile_picker(app, picture):
    profiles = {"work": Profile(model="qwen3:8b", model_url="http://127.0.0.1:1/v1")}
    async with app(size=(120, 36), profiles=profiles) as user:
        await pick(user)
        await user.sees("qwen3:8b", "Tab next field")
        await picture(user)
