"""The dialog that chooses a profile, a server, its key, a model and a Library, and can save them as a profile."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias
from urllib.parse import urlsplit

import anyio
from textual import events, getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from duale_tui.config.editing import save_profile
from duale_tui.config.settings import Profile, Settings, config_path
from duale_tui.connect import check_usable, list_models
from duale_tui.sdk.backend import capabilities_of, lacks_model
from duale_tui.sdk.errors import DualeError, ProblemError, UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs import profile_choices as choices
from duale_tui.ui.dialogs.dialog import Dialog, DialogButton
from duale_tui.ui.dialogs.picker import MAX_CHOICES, ChoiceList
from duale_tui.ui.dialogs.profile_choices import Option
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED
from duale_tui.workspace.workspace import Workspace

ChooseOrigin: TypeAlias = Callable[[str, Callable[[Origin], Awaitable[object]], Origin], Awaitable[None]]
"""Opens the picker under a title, for a Task's origin, and passes the choice on."""

_FIELDS = {
    "profile": ("Profile", "type to narrow the list"),
    "server": ("Server", "an address that usually ends in /v1"),
    "key": ("Key", "none; or choose the environment variable that holds it"),
    "model": ("Model", "choose one below, or type its name"),
    "library": ("Library", "type a folder's path, or drop it here"),
    "save": ("Save as", "a name, to keep this choice as a profile"),
}
_KEYS = "↑↓ choose · Tab next field · Enter use"
_PASTED_KEY = re.compile(r"\S*[a-z]\S*[-\d]\S{16}")
_UNSAVED = "(unsaved)"
_NOTHING_FITS = {
    "profile": "No profile or model has that name.",
    "server": "An address starts with http:// or https://, and holds no credentials or query.",
    "key": "No variable of that name is set. Export the key in your shell, then start again.",
    "model": "The server lists no models. Fetch one (for Ollama: ollama pull NAME), or type its name.",
    "library": "There is no such folder.",
}


class ProfilePicker(Dialog[Origin]):
    """Gives the origin that was chosen, starting from the workspace's own. It is the caller who uses it.

    One list serves all the fields: it shows the choices for the field that has the focus. Leaving a field takes the
    highlighted choice.
    """

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    ProfilePicker {
        #frame { width: 90; }
        #body { max-height: 85vh; }
        .name { width: 10; }
        ChoiceList { height: 30vh; max-height: 12; margin: 1 0; }
        #remark { min-height: 2; color: $foreground 65%; }
        #remark.-fault { color: $text-error; }
        &.-cramped ChoiceList { height: 3; margin: 0; }
    }
    """
    BINDINGS = [Binding("up", "highlight(-1)"), Binding("down", "highlight(1)"), Binding("tab", "next_field")]

    listing = getters.query_one(ChoiceList)
    remark = getters.query_one("#remark", Static)

    def __init__(self, workspace: Workspace, settings: Settings, *, title: str, task: Origin | None = None) -> None:
        """`task` is where the Task that the choice is for ran. Its Library is kept unless the user changes it."""
        super().__init__(title, [DialogButton("use", "Use")])
        self._settings = settings
        self._origin = workspace.home.model_copy(update={"key_digest": None})
        if task:
            self._origin = choices.with_library_of(task, self._origin)
        self._new_key_variable: str | None = None
        """One that was chosen here. Only a profile can pair it with the server, so the choice has to be saved."""
        self._active = "model" if lacks_model(self._origin) else "profile"
        self._options: list[Option] = []
        self._listed_for: tuple[str, str] | None = None
        """The field and the text that `_options` answer."""
        self._models: dict[tuple[str | None, ...], list[str] | DualeError | None] = {}
        """What each server has listed; None while it is being asked."""

    def body(self) -> ComposeResult:
        for name, (label, hint) in _FIELDS.items():
            yield Horizontal(
                Static(label, classes="name"), Field(hint=hint, id=name), classes="field", id=f"{name}-row"
            )
        yield ChoiceList(compact=True)
        yield Static(id="remark", markup=False)

    async def on_mount(self) -> None:
        self._show_origin()
        await self._move_to(self._active)

    @on(events.DescendantFocus)
    async def _focus_moved(self, event: events.DescendantFocus) -> None:
        name = event.widget.id
        if name == self._active or name not in _FIELDS or event.widget is not self.focused:
            return
        await self._take()
        await self._move_to(name if name in self._values() else "save")

    async def action_next_field(self) -> None:
        """Tab takes the choice first, since that decides which fields there are."""
        if not isinstance(self.focused, Input) or self._active == "save":
            self.focus_next()
            return
        await self._take()
        names = list(self._values())
        await self._move_to(names[names.index(self._active) + 1])

    async def _move_to(self, name: str) -> None:
        self._active = name
        self.set_focus(self._field(name))
        await self._list()

    @on(Input.Changed)
    async def _typed(self) -> None:
        pasted = self._active == "key" and _PASTED_KEY.search(self._field("key").value)
        if pasted:
            with self.prevent(Input.Changed):
                self._type("")
        await self._list()
        if pasted:
            self._say("Give the name of a variable, not the key itself. Keys are never stored.", fault=True)

    @on(Input.Submitted)
    async def _submitted(self) -> None:
        await self._list()
        option = self._highlighted
        if option and option.opens:
            self._type(option.opens)
        else:
            await self._finish()

    @on(OptionList.OptionSelected)
    async def _clicked(self) -> None:
        if self._active == "save" or (self._highlighted and self._highlighted.opens):
            await self._submitted()
        else:
            await self._take()
            await self._list()

    def pressed(self, button_id: str) -> None:
        self.call_later(self._finish)

    def action_highlight(self, step: int) -> None:
        self.listing.step(step)

    @property
    def _highlighted(self) -> Option | None:
        return None if self.listing.highlighted is None else self._options[self.listing.highlighted]

    @property
    def _server(self) -> tuple[str | None, ...]:
        return self._origin.endpoint, self._origin.profile, self._new_key_variable  # the last two decide the key

    def _as_if_saved(self) -> tuple[Origin, Settings]:
        """Return the choice with settings in which its key already goes to its server."""
        origin, settings = self._origin, self._settings
        if not self._new_key_variable:
            return origin, settings
        profile = Profile(model_url=origin.endpoint, key_variable=self._new_key_variable)
        profiles = settings.profiles | {_UNSAVED: profile}
        return origin.model_copy(update={"profile": _UNSAVED}), settings.model_copy(update={"profiles": profiles})

    def _field(self, name: str) -> Input:
        return self.query_one(f"#{name}", Input)

    def _type(self, text: str) -> None:
        field = self._field(self._active)
        field.value, field.cursor_position = text, len(text)

    def _values(self) -> dict[str, str]:
        """The text of each field that the chosen backend has, in order."""
        origin = self._origin
        values = {"profile": origin.profile or choices.BACKEND_NAMES[origin.backend]}
        if capabilities_of(origin).uses_model_server:
            key = self._new_key_variable or choices.paired_variable(origin, self._settings)
            values |= {"server": origin.endpoint or "", "key": key, "model": origin.model or ""}
        if capabilities_of(origin).has_library:
            values["library"] = choices.shortened(origin.library or "")
        return {name: clean(value) for name, value in values.items()} | {"save": ""}

    def _show_origin(self) -> None:
        values = self._values()
        for name in _FIELDS:
            self.query_one(f"#{name}-row").display = name in values
            if name in values and name != "save":
                with self.prevent(Input.Changed):
                    self._field(name).value = values[name]
                    self._field(name).select_all()  # so that typing starts afresh
        if capabilities_of(self._origin).uses_model_server and self._server not in self._models:
            self._ask_for_models()

    def _ask_for_models(self) -> None:
        self._models[self._server] = None
        self.run_worker(self._fetch_models(self._server, *self._as_if_saved()))

    async def _fetch_models(self, server: tuple[str | None, ...], origin: Origin, settings: Settings) -> None:
        try:
            self._models[server] = await list_models(origin, settings)
        except DualeError as error:
            self._models[server] = error
        self.call_later(self._list_with_models)

    async def _list_with_models(self) -> None:
        if self._active in ("model", "profile"):
            highlighted, self._listed_for = self.listing.highlighted, None
            await self._list()
            if self._active == "profile" and highlighted is not None:  # the models come last, so nothing has moved
                self.listing.highlighted = highlighted

    async def _list(self) -> None:
        """Show the choices for the active field, unless they are shown already."""
        name, text = self._active, self._field(self._active).value.strip()
        if self._listed_for == (name, text):
            return
        self._listed_for = name, text
        typed = "" if text == self._values().get(name, "").strip() else text
        try:
            options = await self._choices(name, typed)
        except OSError:
            options = []
        self._options = options[:MAX_CHOICES]
        width = min(max((len(option.label) for option in self._options if option.note), default=0), 40)
        self.listing.set_options(
            Content.assemble(one_line(option.label).ljust(width), "  ", (one_line(option.note), MUTED))
            for option in self._options
        )
        current = (index for index, option in enumerate(self._options) if text and not typed and self._holds(option))
        self.listing.highlighted = next(current, 0) if self._options else None
        self._explain(name, len(options))

    def _holds(self, option: Option) -> bool:
        return option.key_variable == self._new_key_variable if self._active == "key" else option.origin == self._origin

    async def _choices(self, name: str, typed: str) -> list[Option]:
        origin, settings = self._origin, self._settings
        listed = self._models.get(self._server)
        models = listed if isinstance(listed, list) else []
        match name:
            case "profile":
                return choices.profiles(origin, typed, settings, models)
            case "server":
                return choices.servers(origin, typed, settings)
            case "key":
                return choices.key_variables(origin, typed, settings)
            case "model":
                return choices.models(origin, typed, models)
            case "library":
                return await anyio.to_thread.run_sync(choices.libraries, origin, typed, abandon_on_cancel=True)
            case _:
                return choices.ways_to_save(origin, typed, settings)

    def _explain(self, name: str, count: int) -> None:
        listed = self._models.get(self._server, ()) if name == "model" else ()
        if listed is None:
            self._say(f"Asking {self._origin.endpoint} for its models…")
        elif isinstance(listed, ProblemError):
            again = "" if count else " Enter asks again."
            self._say(f"{listed.problem.detail} {_advice(listed.problem)}{again}", fault=True)
        elif isinstance(listed, DualeError):
            self._say(str(listed), fault=True)
        elif name == "save":
            why = "A key's variable has to be saved in a profile. " if self._new_key_variable else ""
            self._say(f"{why}Profiles are kept in {choices.shortened(str(config_path()))}.")
        elif not count:
            self._say(_NOTHING_FITS[name], fault=True)
        else:
            self._say(f"The first {MAX_CHOICES} of {count}; type to narrow them." if count > MAX_CHOICES else _KEYS)

    def _say(self, text: str, *, fault: bool = False) -> None:
        self.remark.update(clean(text))
        self.remark.set_class(fault, "-fault")

    async def _take(self) -> None:
        """Make the highlighted choice part of the origin. Text that fits no choice is put back as it was."""
        await self._list()
        option = self._highlighted
        if option:
            if self._active == "key":
                self._new_key_variable = option.key_variable
            elif (option.origin.endpoint, option.origin.profile) != (self._origin.endpoint, self._origin.profile):
                self._new_key_variable = None  # a key goes only to the server that it was chosen for
            self._origin = option.origin
        self._listed_for = None
        self._show_origin()

    async def _finish(self) -> None:
        await self._list()
        option = self._highlighted
        if option is None and self._active not in ("save", "model"):
            return
        await self._take()
        if lacks_model(self._origin):
            if isinstance(self._models.get(self._server), DualeError) and self._active == "model":
                self._ask_for_models()
            await self._move_to("model")
            return
        origin, name = self._origin, self._field("save").value.strip()
        if self._new_key_variable and not name:
            self._field("save").value = origin.profile or urlsplit(origin.endpoint or "").hostname or ""
            await self._move_to("save")
            return
        try:
            await anyio.to_thread.run_sync(check_usable, *self._as_if_saved())
            if name:
                save = partial(
                    save_profile, key_variable=self._new_key_variable, as_default=bool(option and option.as_default)
                )
                await anyio.to_thread.run_sync(save, self._settings, name, origin)
                origin = origin.model_copy(update={"profile": name})
                self.app.notify(f"Saved the profile {name}.")
        except UsageError as error:
            await self._list()
            self._say(str(error), fault=True)
        else:
            if self.is_active:
                self.dismiss(origin)


def _advice(problem: Problem) -> str:
    """Name the picker's fields in place of flags and settings."""
    if problem.error_code == "MODEL_KEY_REFUSED":
        return "Choose the variable that holds its key, under Key."
    return problem.next_step.replace("with --model-url", "under Server").replace("--model-url", "the address")
