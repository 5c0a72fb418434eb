"""One kind of happening in the world, and who listens to it."""

from collections.abc import Callable
from typing import Generic, TypeVar

News = TypeVar("News")


class Feed(Generic[News]):
    def __init__(self) -> None:
        self.listeners: list[Callable[[News], object]] = []

    def listen(self, listener: Callable[[News], object]) -> Callable[[], None]:
        """Returns the call that ends the listening."""
        self.listeners.append(listener)
        return lambda: self.listeners.remove(listener)

    def tell(self, news: News) -> None:
        for listener in list(self.listeners):
            listener(news)
