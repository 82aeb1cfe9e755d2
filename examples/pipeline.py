"""A streaming pipeline: compress a file in parallel, in order, with few blocks in memory.

zlib releases the GIL, so this uses several cores on any build. The blocks become the members of one
gzip file, which any gzip reader takes as a whole.
"""

import gzip
import tempfile
from functools import partial
from pathlib import Path

from taskgroup import parallel_imap

BLOCK_BYTES = 64 * 1024


def compress(source: Path, target: Path) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        # Only this thread reads and writes. At most `buffersize` blocks lie between the two.
        blocks = iter(partial(reader.read, BLOCK_BYTES), b"")
        with parallel_imap(gzip.compress, blocks, buffersize=16) as members:
            writer.writelines(members)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        log, packed = Path(folder, "access.log"), Path(folder, "access.log.gz")
        log.write_text("".join(f"GET /page/{n % 997} 200 {n}\n" for n in range(40_000)), "ascii")
        compress(log, packed)
        assert gzip.decompress(packed.read_bytes()) == log.read_bytes()
        print(f"{log.stat().st_size:,} bytes became {packed.stat().st_size:,}")
