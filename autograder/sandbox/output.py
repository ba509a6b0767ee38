"""What a worker prints, kept within a limit."""

from __future__ import annotations


class Output:
    """A stream's text, cut in the middle when there is more than the limit."""

    def __init__(self, limit: int) -> None:
        self.limit = self.allowance = limit
        self.data = bytearray()
        self.dropped = 0

    def renew(self) -> None:
        """Forget what has been printed, and allow the whole limit again."""
        self.allowance, self.data, self.dropped = self.limit, bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > 4 * self.limit:
            self._cut()

    def _cut(self) -> None:
        half = self.allowance // 2
        self.dropped += max(len(self.data) - 2 * half, 0)
        del self.data[half : max(len(self.data) - half, half)]

    def take(self) -> str:
        """The text since last time. Once the limit is used up, only a little is given."""
        self._cut()
        data, half = bytes(self.data), self.allowance // 2
        if self.dropped:
            head, tail = data[:half], data[half:]
            # Half a line could be read as another number, so cut at line ends where there are any.
            head, tail = head[: head.rfind(b"\n") + 1] or head, tail[tail.find(b"\n") + 1 :] or tail
            note = f"[... cut here: the output limit is {self.limit >> 10}KB ...]\n"
            data = head + note.encode() + tail
        self.allowance = max(self.allowance - len(self.data), 512)
        self.data, self.dropped = bytearray(), 0
        return data.decode(errors="replace")
