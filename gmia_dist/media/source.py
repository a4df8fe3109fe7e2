"""A file as the audio libraries see it."""

import io
from typing import BinaryIO

from gmia_dist.media.kinds import HEAD_BYTES


class Source:
    """The content of a file after any ID3 tags, with a place for one correction.

    The libraries' callbacks turn an exception into a short file. So the first one is kept in
    `error`, for the caller to raise, and nothing is read after it.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, file.seek(0, io.SEEK_END)
        self.start = self.position = 0
        self.correction = 0, b""  # a place, and the bytes that are read there
        self.error: BaseException | None = None
        while (head := self.at(0, HEAD_BYTES)).startswith(b"ID3"):
            # A tag's header has 10 bytes, and ends in its length, written 7 bits to a byte.
            self.trim(10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])), 0)
        self.head = head

    def trim(self, before: int, after: int) -> None:
        """Leave out so many bytes at each end."""
        self.start, self.size = self.start + before, max(self.size - before - after, 0)

    def at(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes from `offset`. Unlike `read`, it raises what the file raises."""
        content, count = b"", min(count, self.size - offset)
        while len(content) < count:
            self.file.seek(self.start + offset + len(content))
            if not (more := self.file.read(count - len(content))):
                raise OSError("the file became shorter while it was read")
            content += more
        place, new = self.correction
        if offset < place + len(new) and place < offset + count:
            before, new = content[: max(place - offset, 0)], new[max(offset - place, 0) :]
            content = (before + new + content[len(before) + len(new) :])[:count]
        return content

    def tail(self, count: int) -> bytes:
        """The last `count` bytes, or all if there are fewer."""
        return self.at(max(self.size - count, 0), count)

    def read(self, count: int) -> bytes:
        try:
            content = b"" if self.error else self.at(self.position, count)
        except BaseException as error:
            self.error, content = error, b""
        # libsndfile would wait for ever for a header to go on, unless it finds itself at the end.
        self.position = self.size if self.error else self.position + len(content)
        return content

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        # A damaged header asks for impossible places, which the storage must not be blamed for.
        self.position = min(max((0, self.position, self.size)[whence] + offset, 0), 2**62)
        return self.position

    def tell(self) -> int:
        return self.position
