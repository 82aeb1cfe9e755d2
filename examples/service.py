"""A service that fans out: each request asks every shard, and answers with those that were in time.

All requests share one context, and each shard's lookup runs a loop of its own. With a standard
executor, that nesting would hang as soon as every thread held a shard.
"""

import asyncio
from functools import partial

import taskgroup
from taskgroup import Context, parallel_map, run_async, set_default_context

SHARDS = ["north", "south", "east", "unreachable"]


def read_partition(shard: str, query: str, partition: int) -> str:
    taskgroup.sleep(3600 if shard == "unreachable" else 0.01)  # stands for a call over the network
    return f"{query}@{shard}/{partition}"


def search_shard(query: str, shard: str) -> list[str]:
    return parallel_map(partial(read_partition, shard, query), range(3))


def search(query: str) -> dict[str, list[str]]:
    """The hits by shard. The deadline reaches the inner loops, and ends their sleeps."""
    try:
        answers = dict(enumerate(parallel_map(partial(search_shard, query), SHARDS, timeout=0.5)))
    except TimeoutError as error:
        answers = error.results  # type: ignore[attr-defined]
    return {SHARDS[index]: hits for index, hits in answers.items()}


async def main() -> None:
    queries = ["red", "green", "blue"]
    # `run_async` keeps the event loop free, and cancelling a request cancels its loops.
    responses = await asyncio.gather(*(run_async(search, query) for query in queries))
    for query, response in zip(queries, responses, strict=True):
        assert "unreachable" not in response
        print(f"{query}: {len(response)} of {len(SHARDS)} shards answered")


if __name__ == "__main__":
    set_default_context(Context(32, name="fan-out"))
    asyncio.run(main())
