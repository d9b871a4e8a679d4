"""Bytes to whole lines, a block at a time."""

import codecs
import io
import os
import queue
import threading
from collections.abc import Iterable, Iterator

BLOCK = 2**18  # bytes
PATIENCE = 0.1  # seconds
LONGEST = 2**24  # characters in a row


def arriving(descriptor: int) -> Iterator[bytes]:
    """A pipe's bytes as they come, and b"" while it is silent, so that no caller is stuck."""
    blocks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=1)

    def read() -> None:
        try:
            while block := os.read(descriptor, BLOCK):
                blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            block = blocks.get(timeout=PATIENCE)
        except queue.Empty:
            yield b""
            continue
        if isinstance(block, OSError):
            raise block
        if not block:
            return
        yield block


def whole_lines(blocks: Iterable[bytes], encoding: str) -> Iterator[list[str]]:
    """The lines that each block completes, with their endings."""
    name = codecs.lookup(encoding).name
    characters = codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)()
    decoder, rest, count = io.IncrementalNewlineDecoder(characters, translate=False), "", 0
    try:
        for block in blocks:
            lines = io.StringIO(rest + decoder.decode(block), newline="").readlines()
            rest = lines.pop() if lines and lines[-1][-1] not in "\r\n" else ""
            count += len(lines)
            if len(rest) > LONGEST:
                raise ValueError(f"line {count + 1} has more than {LONGEST:,} characters")
            yield lines
        if rest := rest + decoder.decode(b"", final=True):
            yield [rest]
    except UnicodeDecodeError as error:
        line = count + error.object[: error.start].count(b"\n") + 1
        raise ValueError(
            f"line {line} is not {encoding} text: give --encoding, such as cp1252 or utf-16"
        ) from None
