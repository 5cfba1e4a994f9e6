"""Separates reasoning that a model left in its content, such as a `<think>` block, from the answer as it streams.

The splitter is either inside a block, where text is reasoning until that block's closing tag, or outside, where text is
answer. A tag may be cut between two pieces, so the end of a piece is held back while it could be the start of one.

An answer may also just mention a tag, as in code or quotation marks. `_obey` tells the two apart by the text on either
side. Sometimes it turns out late that what was shown as answer was reasoning: a closing tag comes with no opening one,
or the whole reply has one of the `_LAYOUTS`. The output is then restarted, which withdraws the preview.
"""

import re

from duale_tui.harness.models.model import TurnOutput

_MAX_MENTIONS = 200
"""After this many tags that turn out to be ordinary text, the rest of the reply is not examined."""

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[think]": "[/think]",
    "[thinking]": "[/thinking]",
    "◁think▷": "◁/think▷",
    "<|think|>": "<|/think|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_WORDS = ("reason", "reasoning", "thought", "thoughts", "reflection", "scratchpad", "analysis", "inner_monologue")
_WORD_TAGS = {f"<{word}>": f"</{word}>" for word in _WORDS}
"""An answer might use these as its own markup, so they count only at the very start."""
_ANSWER_MARKS = (
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|return|>",
    "<|begin_of_solution|>",
    "<|end_of_solution|>",
    "<|start_response|>",
    "<|end_response|>",
    "<|begin_of_box|>",
    "<|end_of_box|>",
)
"""Some models put these round the answer. They are dropped."""
_BAR, _GAP = "\N{FULLWIDTH VERTICAL LINE}", "\N{LOWER ONE EIGHTH BLOCK}"
_TURN_ENDS = (
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|end_of_turn|>",
    "<|end_of_turn_token|>",
    "<end_of_turn>",
    "<turn|>",
    "<eos>",
    "</s>",
    f"<{_BAR}end{_GAP}of{_GAP}sentence{_BAR}>",
)
"""A server with the wrong chat template passes these on as text. They are dropped where they end a line."""
_TURN_START = re.compile(r"<\|(im_start|start_header_id)\|>|<start_of_turn>|<\|turn>|<bos>|<s[ >]", re.IGNORECASE)
_LAYOUTS = (
    r"analysis(.*)assistantfinal(.*)",
    r"(.*?)^\[BEGIN FINAL RESPONSE\](.*?)(?:\[END FINAL RESPONSE\])?",
    r"Thought:((?:(?!^Action:).)*?)^Final Answer:(.*)",
    r"```(?:think|thinking|thought|reasoning)\n(.*?)^```$(.*)",
    r"Thinking\.\.\.\n(.*?)^\.\.\.done thinking\.(.*)",
    r'<details type="reasoning"[^>]*>(.*?)</details>(.*)',
)
"""Reasoning and then the answer, in forms that can be told from ordinary text only once the reply is whole."""
_WRAPPED_ANSWER = re.compile(r"<(answer|final_answer|final|output|response)>(.*)</\1>", re.DOTALL)
_OPENERS = _TAGS | _WORD_TAGS
_ALL = (*_OPENERS, *_OPENERS.values(), *_ANSWER_MARKS, *_TURN_ENDS)
_TAG = re.compile("|".join(map(re.escape, _ALL)), re.IGNORECASE | re.ASCII)
_TAG_STARTS = frozenset(tag[:length] for tag in _ALL for length in range(1, len(tag)))
_FIRST_LETTER = re.compile(r"[<\[◁]")
_MAX_TAG = max(map(len, _ALL))
_QUOTES = ("`", '"', "“", "'", "\N{LEFT SINGLE QUOTATION MARK}")
_LOOK_AHEAD = 2


class ReasoningSplitter:
    """Passes each piece on as answer or as reasoning, holding back only what may be the start of a tag."""

    def __init__(self, output: TurnOutput, *, markup: bool = False) -> None:
        """With `markup`, the answer is to be XML or HTML, and may well start with `<analysis>`."""
        self._output, self._markup = output, markup
        self._answer: list[str] = []
        self._reasoning: list[str] = []
        self._held = ""
        self._space = ""
        """White space before the answer, which belongs to it only if there is no reasoning."""
        self._closer: str | None = None
        """The tag that ends the block under way."""
        self._had_block = False
        self._mentions = 0

    @property
    def answer(self) -> str:
        return "".join(self._answer)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    def think(self, text: str) -> None:
        """Add what is known to be reasoning."""
        if not self._reasoning:
            text = text.lstrip()
        if text:
            self._reasoning.append(text)
            self._output.think(text)

    def feed(self, piece: str) -> None:
        self._split(self._held + piece, last=False)

    def finish(self) -> None:
        self._split(self._held, last=True)
        whole = self.answer.strip()
        for layout in _LAYOUTS:
            parts = re.fullmatch(layout, whole, re.DOTALL | re.MULTILINE)
            if parts:
                self._start_again(parts[1])
                whole = parts[2].strip()
                self._pass_on(whole)
                break
        wrapped = _WRAPPED_ANSWER.fullmatch(whole)
        if wrapped and self._reasoning and not self._markup:
            self._start_again("")
            self._pass_on(wrapped[2].strip())

    def _split(self, text: str, *, last: bool) -> None:
        done = 0
        held_from = len(text) if last else _start_of_partial_tag(text)
        for tag in _TAG.finditer(text):
            if self._mentions >= _MAX_MENTIONS:
                break
            after = text[tag.end() : tag.end() + _LOOK_AHEAD]
            if len(after) < _LOOK_AHEAD and not last:
                held_from = tag.start()
                break
            self._pass_on(text[done : tag.start()])
            if not self._obey(tag[0].lower(), after):
                self._mentions += 1
                self._pass_on(tag[0])
            done = tag.end()
        held_from = max(held_from, done)
        self._pass_on(text[done:held_from])
        self._held = text[held_from:]

    def _pass_on(self, text: str) -> None:
        if self._closer:
            self.think(text)
            return
        if not self._answer:
            if not text.strip():
                self._space += text
                return
            text = text.lstrip() if self._had_block or self._reasoning else self._space + text
        if text:
            self._answer.append(text)
            self._output.write(text)

    def _obey(self, tag: str, after: str) -> bool:
        """Act on a tag and return True, unless the model only mentions it."""
        if self._closer:
            if tag != self._closer or (self._reasoning and self._reasoning[-1].endswith("`") and after[:1] == "`"):
                return False
            self._closer = None
            return True
        before = self.answer
        if _is_quoted(before, after):
            return False
        if tag in _OPENERS:
            return self._open(tag, before, after)
        if tag in _TURN_ENDS:
            return _is_stray(before, after)
        return tag in _ANSWER_MARKS or self._close_unopened(tag, before, after)

    def _open(self, tag: str, before: str, after: str) -> bool:
        if tag in _WORD_TAGS:
            opens = not before and not self._markup
        else:
            starts_sentence = before.rstrip(" ").endswith(("\n", ".", "!", "?"))
            opens = not before or (starts_sentence and not _continues_sentence(after))
        if opens:
            self._closer, self._had_block = _OPENERS[tag], True
        return opens

    def _close_unopened(self, tag: str, before: str, after: str) -> bool:
        """Some chat templates put the opening tag in the prompt, so all before the closing one is reasoning."""
        opener = next(opener for opener, closer in _OPENERS.items() if closer == tag)
        if opener in _WORD_TAGS or opener in before.lower() or (before.endswith(" ") and _continues_sentence(after)):
            return False
        if tag == "<|end|>":  # this one ends an answer too
            return True
        self._start_again(before)
        return True

    def _start_again(self, more_reasoning: str) -> None:
        """Withdraw what was shown as the answer."""
        reasoning = self.reasoning + more_reasoning
        self._answer, self._reasoning, self._had_block = [], [], True
        self._output.restart()
        self.think(reasoning)


def _start_of_partial_tag(text: str) -> int:
    for letter in _FIRST_LETTER.finditer(text, max(len(text) - _MAX_TAG, 0)):
        if text[letter.start() :].lower() in _TAG_STARTS:
            return letter.start()
    return len(text)


def _is_quoted(before: str, after: str) -> bool:
    """Whether a tag stands in a code block, in inline code or in quotation marks."""
    in_code = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
    in_json = before.lstrip().startswith(('{"', "{\n", "[{", '["')) and before.replace('\\"', "").count('"') % 2
    return bool(in_code or in_json) or (before.endswith(_QUOTES) and after.startswith((*_QUOTES, "”")))


def _is_stray(before: str, after: str) -> bool:
    """Whether an end-of-turn token is the model's own, and not a word of its sentence or a part of its example."""
    in_sentence = before.endswith(" ") and not before.rstrip(" ").endswith((".", "!", "?"))
    return not in_sentence and after.lstrip(" ")[:1] in ("", "\n", "\r", "<") and not _TURN_START.search(before)


def _continues_sentence(after: str) -> bool:
    return not after or after[0] in ".,;:)" or (after[0] == " " and after[1:].islower())
