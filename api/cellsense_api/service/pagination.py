"""Offset pagination of list responses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel

MAX_PAGE_SIZE = 10_000

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    offset: int
    limit: int
    next_offset: int | None


@dataclass(frozen=True)
class Paginator:
    """Selects the items from index `offset` of a list, at most `limit` of them."""

    offset: int
    limit: int

    def slice_items(self, items: Sequence[Item]) -> list[Item]:
        """Return the requested slice of the complete list `items`."""
        return list(items[self.offset : self.offset + self.limit])

    def paginate(self, items: Sequence[Item]) -> Page[Item]:
        """Return the requested page of the complete list `items`."""
        return self.build_page(self.slice_items(items), len(items))

    def paginate_positions(
        self, item_counts: Mapping[int, int], read_items: Callable[[int, slice], list[Item]]
    ) -> Page[Item]:
        """Return the requested page of the concatenated lists of several positions.

        Parameters
        ----------
        item_counts
            The length of each position's list, by position index, in list order.
        read_items
            Returns a slice of one position's list. It is called only for positions on the page.
        """
        items: list[Item] = []
        preceding_count = 0
        for position_index, item_count in item_counts.items():
            start = max(self.offset - preceding_count, 0)
            stop = min(self.offset + self.limit - preceding_count, item_count)
            if start < stop:
                items += read_items(position_index, slice(start, stop))
            preceding_count += item_count
        return self.build_page(items, preceding_count)

    def build_page(self, items: list[Item], total_count: int) -> Page[Item]:
        """Wrap `items`, already sliced from a list of `total_count` items, in a page."""
        stop = self.offset + self.limit
        return Page(
            items=items,
            total=total_count,
            offset=self.offset,
            limit=self.limit,
            next_offset=stop if stop < total_count else None,
        )


async def _create_paginator(
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 1000,
) -> Paginator:
    return Paginator(offset, limit)


PaginatorDependency = Annotated[Paginator, Depends(_create_paginator)]
