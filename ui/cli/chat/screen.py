"""The terminal: a transcript that scrolls as any output does, over a few live rows with the composer."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import trio
from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, Dimension, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output.vt100 import Vt100_Output

from stagedoor.protocol.commands.review import Answered
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.chat.guest import on_host
from stagedoor.ui.cli.printing import Line, plain, render, wants_colour
from stagedoor.ui.cli.reviewing.dialogue import Quit

ESCAPE_SECONDS = 0.1  # how long Esc may be the start of another key
REDRAW_SECONDS = 0.02
COMPOSER_ROWS = 10
UNPRINTED_LINES = 5000


class Controller(Protocol):
    """What the screen shows, and whom it tells of keys. None of these may block."""

    def above(self) -> list[Line]: ...

    def below(self) -> list[Line]: ...

    def typing_changed(self, text: str) -> None: ...

    def submit(self, text: str) -> bool:
        """False leaves the text in the composer."""

    def cancel(self) -> None: ...

    def review(self) -> None: ...

    def leave(self) -> None: ...


class _Question:
    def __init__(self, text: str) -> None:
        self.text = text
        self.answer: str | None = None
        self.settled = trio.Event()


class Screen:
    """During a dialogue, questions get a buffer of their own. So a message is never taken for an answer."""

    def __init__(self, controller: Controller, completer: Completer) -> None:
        self.in_dialogue = False
        self._controller = controller
        self._colour = wants_colour(sys.stdout)
        self._unprinted: list[Line] = []
        self._held: list[Line] = []
        self._printed = trio.Event()
        self._question: _Question | None = None
        self._composer = Buffer(
            completer=completer, on_text_changed=lambda it: controller.typing_changed(it.text)
        )
        self._reply = Buffer(multiline=False)
        self._input = BufferControl(self._composer)
        composer = Window(
            self._input,
            get_line_prefix=self._prompt,
            wrap_lines=True,
            height=Dimension(min=1, max=COMPOSER_ROWS),
            dont_extend_height=True,
        )
        rows = [self._rows(controller.above, wrap=True), composer, self._rows(controller.below, wrap=False)]
        output = Vt100_Output.from_pty(sys.stdout, enable_bell=False)
        # Told where the cursor is, the layout would claim all rows below it, and scroll the transcript away.
        output.enable_cpr = False
        self._app: Application[None] = Application(
            Layout(HSplit(rows), composer),
            key_bindings=self._keys(),
            output=output,
            erase_when_done=True,
            min_redraw_interval=REDRAW_SECONDS,
            refresh_interval=0.5,
            before_render=lambda _: self._print(),
        )
        self._app.timeoutlen = self._app.ttimeoutlen = ESCAPE_SECONDS

    @property
    def columns(self) -> int:
        return self._app.output.get_size().columns

    @property
    def typing(self) -> str:
        return self._composer.text

    async def run(self) -> None:
        """Until cancelled, or until the terminal goes away."""
        try:
            await on_host(self._app.run_async())
        except EOFError:
            self._unprinted.clear()
        finally:
            self._unprinted += self._held
            self._print()

    def say(self, lines: Iterable[Line]) -> None:
        self._unprinted += lines
        self._app.invalidate()

    async def narrate(self, lines: list[Line]) -> None:
        """As `say`, but it never comes between a hunk and the question about it."""
        (self._held if self.in_dialogue else self._unprinted).extend(lines)
        self._app.invalidate()
        while len(self._held) + len(self._unprinted) > UNPRINTED_LINES:
            await self._printed.wait()

    def set_typing(self, text: str) -> None:
        self._composer.document = Document(text)

    def remember(self, text: str) -> None:
        """For the Up key."""
        self._composer.history.append_string(text)

    @contextmanager
    def dialogue(self) -> Iterator[None]:
        self.in_dialogue, self._input.buffer = True, self._reply
        try:
            yield
        finally:
            self.in_dialogue, self._input.buffer = False, self._composer
            self.release()

    def release(self) -> None:
        self.say(self._held)
        self._held = []

    async def ask(self, question: str) -> str:
        self._reply.reset()
        asked = self._question = _Question(question)
        self._app.invalidate()
        try:
            await asked.settled.wait()
        finally:
            self._question = None
        if asked.answer is None:
            raise Quit
        self.say([[("cyan", question), ("", f" {asked.answer}")]])
        return asked.answer

    def answered(self, answer: Answered, subject: str) -> None:
        """The transcript tells of a success. Of a failure it may tell late, and never of a child chat's."""
        if diffs.went_wrong(answer):
            self.say(diffs.answer_lines(answer, subject))

    async def lend_terminal(self, job: Callable[[], None]) -> None:
        async def lend() -> None:
            async with in_terminal():
                self._print()
                job()

        await on_host(lend())

    def _print(self) -> None:
        if self._unprinted:
            lines, self._unprinted = self._unprinted, []
            self._app.renderer.erase()
            self._app.output.write_raw("".join(f"{render(line, colour=self._colour)}\r\n" for line in lines))
            self._app.output.flush()
        self._printed.set()
        self._printed = trio.Event()

    def _formatted(self, lines: list[Line]) -> ANSI:
        return ANSI("\n".join(render(line, colour=self._colour).expandtabs(4) for line in lines))

    def _rows(self, source: Callable[[], list[Line]], *, wrap: bool) -> Window:
        control = FormattedTextControl(lambda: self._formatted(source()))
        return Window(control, wrap_lines=wrap, dont_extend_height=True)

    def _prompt(self, row: int, wraps: int) -> ANSI:
        if row or wraps:
            return ANSI("  ")
        if self.in_dialogue:
            return self._formatted([plain(f"{self._question.text if self._question else '…'} ", "bold cyan")])
        return self._formatted([plain("› ", "bold")])

    def _settle(self, answer: str | None) -> None:
        if self._question and not self._question.settled.is_set():
            self._question.answer = answer
            self._question.settled.set()
        self._reply.reset()

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def _(event: KeyPressEvent) -> None:
            if self.in_dialogue:
                self._settle(self._reply.text)
            elif self._controller.submit(self._composer.text):
                self._composer.reset()
                self._controller.typing_changed("")

        @keys.add("escape", "enter")
        @keys.add("c-j")
        def _(event: KeyPressEvent) -> None:
            if not self.in_dialogue:
                self._composer.insert_text("\n")

        @keys.add("escape")
        def _(event: KeyPressEvent) -> None:
            if self.in_dialogue:
                self._settle(None)
            else:
                self._controller.cancel()

        @keys.add("c-c")
        @keys.add("<sigint>")
        def _(event: KeyPressEvent) -> None:
            if self.in_dialogue:
                self._settle(None)
            elif self._composer.text:
                self.set_typing("")
            else:
                self._controller.cancel()

        @keys.add("c-d")
        def _(event: KeyPressEvent) -> None:
            if event.current_buffer.text:
                event.current_buffer.delete()
            elif self.in_dialogue:
                self._settle(None)
            else:
                self._controller.leave()

        @keys.add("tab")
        def _(event: KeyPressEvent) -> None:
            if event.current_buffer.complete_state:
                event.current_buffer.complete_next()
            else:
                event.current_buffer.start_completion(select_first=True)

        @keys.add("c-o")
        def _(event: KeyPressEvent) -> None:
            if not self.in_dialogue:
                self._controller.review()

        @keys.add("c-z")
        def _(event: KeyPressEvent) -> None:
            event.app.suspend_to_background()

        return keys
