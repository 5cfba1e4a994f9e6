"""Giving the model its documents, so that it need not think of asking, and so that "it does not say" is earned.

A Task's subjects are the documents that are attached to it, or that its instruction names. It goes like this:

1. Each subject that fits goes in whole, before the question. With a small context only a very short one does, since a
   small model does better on a few passages.
2. For the others, and for a question about the Library at large, the first search is made.
3. The model takes its turns.
4. Unless its answer shows that the passages were enough, the subjects that it has not seen whole are read in parts.
5. It then answers from what the parts quoted. A cell whose parts quoted nothing keeps its first answer, and so
   does one that would trade a quotation for the word NONE. One whose last turn runs out of time keeps it too, and
   gives what the parts quoted with it.

None of this decides whether a document is silent. The model says so, and `Coverage` says how much it had read.
"""

import json
from datetime import timedelta
from functools import partial

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.quotations import quotations_in
from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.models.model import Call, Message
from duale_tui.harness.tools.data_query import DATA_QUERY
from duale_tui.harness.tools.hosted import HostedTool
from duale_tui.harness.tools.library import READ, SEARCH
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.coverage import Coverage
from duale_tui.harness.work.errands import Errand
from duale_tui.harness.work.executor import ExecutorRun
from duale_tui.harness.work.parts import Excerpt, PartReader, excerpt_of, joined
from duale_tui.harness.work.rewording import Rewordings, gist_of, terms_for
from duale_tui.library.data.query import holds_tables
from duale_tui.library.library import Scope
from duale_tui.sdk.cells import NOTHING, UNFINISHED, CellRules, distinct_quotations, finds_nothing, may_be_silent
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import Answer, ToolCallOutcome
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.text.tokens import estimate_tokens, first_within
from duale_tui.wording import citation

LARGE_ROOM = 20_000
"""In tokens. A context of 32,768 leaves a little more than this."""
MAX_WHOLE_IN_SMALL_ROOM = 2_000
MAX_PASSAGE_TOKENS = 1_200

_INDEXING_WAIT = timedelta(seconds=3)
"""A longer wait for the Library belongs to the first search, where the trace shows it."""
_TIME_TO_END = timedelta(seconds=5)
"""Kept of a cell's answer window, so that it can still end with its first answer."""
_FRAMING = 200
_OFFER_TO_READ_ON = (
    f"You have only passages of {{names}}. If they are not enough, reply with the one word {NOTHING}. "
    "The rest will then be read for you."
)
_AFTER_READING = Message(
    "note",
    "The rest has been read for you, and whatever bears on this is quoted above. Answer now, or say that it is silent.",
)
_AFTER_READING_SOME = Message(
    "note", "Only some of the rest could be read for you. Answer now, and do not claim that the documents are silent."
)


class DocumentReading:
    def __init__(
        self,
        main: ExecutorRun,
        work: Assignment,
        coverage: Coverage,
        question: str,
        cell: CellRules | None,
        rewordings: Rewordings,
    ) -> None:
        self._main, self._work, self._coverage = main, work, coverage
        self._question, self._cell, self._rewordings = question, cell, rewordings
        self._library = work.resources.library.library
        self._subjects: list[DocumentText] = []
        self._not_whole: list[DocumentText] = []
        self._whole_tokens = 0
        self._quoted_by_parts: list[str] = []

    async def answer(self, *, searches_library: bool) -> Answer:
        """Do the main work. Return an answer that fits the format, or raise `ProblemError`."""
        await self._take_up([file.document for file in self._work.context.documents()])
        if self._cell:
            return await self._answer_cell()
        return await self._answer_task(searches_library)

    async def _answer_cell(self) -> Answer:
        main, work = self._main, self._work
        if self._not_whole:
            await self._give_passages()
        draft = await main.take_turns()
        if draft is None or not self._unread():
            return await main.finish(draft)
        first = await main.repaired(draft)
        if not self._calls_for_more(first):
            main.end(is_cut_short=False)
            return first
        covered_at_first = self._coverage.reported
        if not await self._read_on():
            main.end(is_cut_short=bool(self._unread()))
            return first
        try:
            with work.resources.alarms.move_on_at(work.log.answer_due - _TIME_TO_END):
                last = await main.answer()
                return first if finds_nothing(last.text) and quotations_in(first.text) else last
        except ProblemError:
            if not work.out_of_time:
                raise
        main.end(is_cut_short=True)
        work.log.notify(UNFINISHED)
        work.log.emit(covered_at_first)  # or a first NONE would pass for the silence of parts that had something to say
        return self._with_what_parts_quoted(first)

    def _with_what_parts_quoted(self, first: Answer) -> Answer:
        quoted = distinct_quotations(self._quoted_by_parts)
        if self._users_schema or not quoted:
            return first
        if first.validated_data is not None:
            listed = [*first.validated_data["quotations"], *quoted]
            return Answer(validated_data=first.validated_data | {"quotations": listed})
        said = [] if finds_nothing(first.text) else [first.text]
        return Answer(completion="\n\n".join([*said, *(f"> {text}" for text in quoted)]))

    async def _answer_task(self, searches_library: bool) -> Answer:
        main, context = self._main, self._work.context
        names_documents = searches_library and await self._take_up_named()
        if self._not_whole or (searches_library and not names_documents):
            await self._search_first()
        if searches_library and not names_documents:
            await self._take_up(await self._library.named(self._question))  # the search has waited for the indexing
        if self._not_whole:
            names = ", ".join(document.name for document in self._not_whole)
            context.note = Message("note", _OFFER_TO_READ_ON.format(names=names))
        draft = await main.take_turns()
        saw_only_some = self._not_whole or self._unread()
        if draft is None or not (saw_only_some and self._calls_for_more(Answer(completion=draft.text))):
            context.note = None
            return await main.finish(draft)
        await self._read_on()
        context.note = _AFTER_READING_SOME if self._unread() else _AFTER_READING
        return await main.answer()

    def _calls_for_more(self, answer: Answer) -> bool:
        """Whether an answer from only some of the subjects is reason to read the rest."""
        if self._cell and self._cell.answer == "typed":
            data = answer.validated_data or {}
            is_silent = data.get("value") in (None, [], "")
            lacks_evidence = not distinct_quotations(data.get("quotations") or [])
        else:
            is_silent = finds_nothing(answer.text)
            lacks_evidence = may_be_silent(answer.text) or bool(self._cell and not quotations_in(answer.text))
        # A cell is asked to quote. If it does not, its "no" may only mean that the passages were about other things.
        # Passages also fill only some properties of a schema, and nothing shows that the others were looked for.
        is_doubtful = lacks_evidence or self._users_schema is not None
        return is_silent or (is_doubtful and not self._has_queried_the_rest())

    def _has_queried_the_rest(self) -> bool:
        """A query sees every row of a spreadsheet, and gives a figure that no quotation could."""
        outcomes = [entry.outcome for entry in self._work.log.entries if entry.tool == DATA_QUERY.name]
        return ToolCallOutcome.SUCCEEDED in outcomes and all(holds_tables(each.name) for each in self._unread())

    async def _take_up_named(self) -> bool:
        """Return whether the instruction names any document of the Library."""
        resources = self._work.resources
        self._library.start_indexing()
        with resources.alarms.move_on_at(resources.clock.now() + _INDEXING_WAIT):
            await self._library.settled()
        names = await self._library.named(self._question)
        await self._take_up(names)
        return bool(names)

    async def _take_up(self, names: list[str]) -> None:
        """Make these documents subjects, and give each one that fits whole."""
        for name in names:
            document = await self._coverage.include(name)
            if document is None or document in self._subjects:
                continue
            self._subjects.append(document)
            tokens = await self._work.resources.compute(partial(estimate_tokens, document.text))
            if self._whole_tokens + tokens > await self._room_for_whole():
                self._not_whole.append(document)
            else:
                self._whole_tokens += tokens
                self._give_whole(document)

    async def _room_for_whole(self) -> int:
        work = self._work
        left = await self._room_for_material()
        if not self._cell:
            left = left * 2 // 3  # the rest is for Tool Results, and for replies
        if work.token_limit:
            left = min(left, work.token_limit // (2 if self._cell else 5))  # every turn pays for it again
        return left if work.context.room >= LARGE_ROOM else min(left, MAX_WHOLE_IN_SMALL_ROOM)

    async def _room_for_material(self) -> int:
        return await self._work.size_context() - self._work.context.instruction_tokens() - _FRAMING

    def _give_whole(self, document: DocumentText) -> None:
        whole = excerpt_of(document, 0, len(document.text))
        if not self._work.context.holds_material(whole.text):
            errand = Errand(self._work, READ.name, {"document": document.name})
            self._give(whole)
            errand.end(f"All {len(document.text):,} characters were put before the question.", whole.sources)
        self._work.shared_start = self._work.shared_start or whole.sources[0].stretch

    def _give(self, excerpt: Excerpt) -> None:
        self._work.log.record(HistoryEntry(role="material", text=excerpt.text, sources=excerpt.sources))

    async def _search_first(self) -> None:
        work = self._work
        question = gist_of(self._question)
        has_search = SEARCH.name in work.tools and not isinstance(work.tools[SEARCH.name], HostedTool)
        if not has_search or not any(map(str.isalnum, question)) or work.context.inherits_search_for(question):
            return
        terms = await terms_for(work, question)
        if not work.out_of_time:
            await work.size_context()
            await self._main.call_for_model(Call(SEARCH.name, {"query": _query(question, terms)}, by_application=True))

    async def _give_passages(self) -> None:
        """Give a cell the best passages, in the order that they stand."""
        work = self._work
        question = gist_of(self._question)
        query = _query(question, await self._rewordings.terms_for_column(work, question))
        errand = Errand(work, SEARCH.name, {"query": query})
        documents = {document.name: document for document in self._not_whole}
        files = [file for file in work.context.documents() if file.document in documents]
        matches = await self._library.search(query, scope=Scope(files, attachments_only=True))
        passages = [Excerpt(f"[{citation(match.source)}]\n{match.text}", (match.source,)) for match in matches]
        if not passages:  # a model that is given nothing makes something up
            first = self._not_whole[0]
            passages = [excerpt_of(first, passage.start, passage.end) for passage in first.passages[:3]]
        room = min(await work.size_context() // 3, MAX_PASSAGE_TOKENS)
        best = sorted(first_within(passages, room, lambda each: each.tokens), key=lambda each: each.sources[0].stretch)
        self._give(joined(best))
        errand.end(*joined(best))

    async def _read_on(self) -> bool:
        """Read in parts each subject that has not been seen whole. Return whether any part had something to say."""
        self._work.log.withdraw_preview()
        rules = self._cell.rules if self._cell else ""
        wanted = self._users_schema and f"The answer will have to fill in this JSON Schema: {self._users_schema}"
        question = "\n\n".join(filter(None, [rules, self._question, wanted]))
        room = await self._room_for_material() * 2 // 3  # the rest is for what the model was given before
        unread = self._unread()
        findings: list[Excerpt] = []
        for done, document in enumerate(unread):
            share = (room - joined(findings).tokens) // (len(unread) - done)
            reader = PartReader(self._work, self._coverage, document, question)
            findings += await reader.read(share)
            self._quoted_by_parts += reader.quotations
        for finding in findings:
            self._give(finding)
        return bool(findings)

    @property
    def _users_schema(self) -> str | None:
        """With a schema of the user's own, the properties are the real questions."""
        wanted = self._work.options.response_format
        if not isinstance(wanted, SchemaFormat) or (self._cell and self._cell.answer == "typed"):
            return None
        return json.dumps(wanted.json_schema, ensure_ascii=False)

    def _unread(self) -> list[DocumentText]:
        """Even a subject that was given whole may have been shortened, if the context was smaller than was thought."""
        return [document for document in self._subjects if not self._coverage.has_read(document)]


def _query(question: str, terms: str) -> str:
    return f"{question}\n{terms}".strip()
