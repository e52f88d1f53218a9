"""Removes reasoning in <think> tags, or a vendor's equivalent, from streamed text.

- A reasoning block is dropped. An unclosed block is dropped only if it starts the reply.
- A tag inside code, or directly after a backtick, is quoted text and is kept.
- Some chat templates put the opening tag in the prompt. Emitted text cannot be withdrawn, so the first such
  reply may show its reasoning. With `expects_missing_opening_tag`, text is buffered until the closing tag or
  the end of the reply.
"""

from common.providers.text_markers import BACKTICK_RUN, MarkerSet

XML_TAG_NAMES = ("think", "thinking", "thought", "reasoning", "mm:think", "seed:think")
TAG_PAIRS = {
    **{f"<{name}>": f"</{name}>" for name in XML_TAG_NAMES},
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>thought": "<channel|>",  # Gemma
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
CODE_INDENTS = ("    ", "\t")  # Any other leading whitespace is dropped.
CLOSING_TAGS = set(TAG_PAIRS.values())
TAGS = MarkerSet([*TAG_PAIRS, *CLOSING_TAGS])


class ReasoningFilter:
    def __init__(self, expects_missing_opening_tag: bool) -> None:
        self.is_opening_tag_missing = False  # The first tag of this reply was a closing tag.
        # The text of the open block, including its tag. None outside a block.
        self._block_buffer: list[str] | None = [] if expects_missing_opening_tag else None
        self._is_block_at_start = False
        self._has_seen_tag = False
        self._has_emitted_text = False
        self._partial_tag = ""
        self._indentation = ""  # Of the first line, until it has text.
        self._is_after_backtick = False
        self._is_in_code = False

    def feed_text(self, text: str) -> str:
        """Consume the next chunk, and return the text that can be shown now."""
        text, self._partial_tag = TAGS.split_partial_marker(self._partial_tag + text)
        if not text:
            return ""
        # The previous chunk's trailing backtick is prepended for the pattern's lookbehind.
        parts = TAGS.pattern.split("`" * self._is_after_backtick + text)
        self._update_code_state(parts[0], counted_run_count=self._is_after_backtick)
        parts[0] = parts[0][self._is_after_backtick :]
        self._is_after_backtick = text[-1] == "`"
        is_first_tag_closing = parts[1:2] and parts[1] in CLOSING_TAGS and not self._is_in_code
        is_at_start = not (self._has_seen_tag or self._has_emitted_text)
        if is_first_tag_closing and is_at_start and self._block_buffer is None:
            self._block_buffer = []  # Nothing was emitted yet, so this reasoning can still be dropped.
        visible_text = self._handle_text(parts[0])
        for tag, following_text in zip(parts[1::2], parts[2::2], strict=True):
            visible_text += self._handle_text(tag) if self._is_in_code else self._handle_tag(tag)
            visible_text += self._handle_text(following_text)
            self._update_code_state(following_text)
        return visible_text

    def flush_text(self) -> str:
        """End the reply, and return the buffered text that is not reasoning."""
        block_buffer, self._block_buffer = self._block_buffer, None
        if block_buffer is not None and self._is_block_at_start:
            return ""
        return self._handle_text("".join(block_buffer or ()) + self._partial_tag)

    def _update_code_state(self, text: str, counted_run_count: int = 0) -> None:
        """Track backticks, except inside a block, where an unmatched one would hide the closing tag."""
        if "`" in text and (self._block_buffer is None or not self._has_seen_tag):
            self._is_in_code ^= (len(BACKTICK_RUN.findall(text)) - counted_run_count) % 2 == 1

    def _handle_tag(self, tag: str) -> str:
        is_first_tag, self._has_seen_tag = not self._has_seen_tag, True
        if tag in CLOSING_TAGS:
            if self._block_buffer is None and not is_first_tag:
                return self._handle_text(tag)
            self.is_opening_tag_missing |= is_first_tag
            self._block_buffer = None
            return ""
        if self._block_buffer is not None and not is_first_tag:
            return self._handle_text(tag)
        buffered_text, self._block_buffer = "".join(self._block_buffer or ()), None
        visible_text = self._handle_text(buffered_text)
        self._block_buffer, self._is_block_at_start = [tag], not self._has_emitted_text
        return visible_text

    def _handle_text(self, text: str) -> str:
        if self._block_buffer is not None:
            self._block_buffer.append(text)
            return ""
        if not self._has_emitted_text:
            text, self._indentation = self._indentation + text, ""
            content = text.lstrip()
            indentation = text[: len(text) - len(content)].rpartition("\n")[2]
            if not content:
                self._indentation = indentation
                return ""
            self._has_emitted_text = True
            return indentation + content if indentation.startswith(CODE_INDENTS) else content
        return text
