"""A coroutine makes a blocking request to the server that its own loop runs."""

import asyncio
import socket


async def main():
    server = await asyncio.start_server(lambda reader, writer: writer.write(b"ok"), "127.0.0.1")
    with socket.create_connection(server.sockets[0].getsockname()) as connection:
        connection.recv(2)  # blame


asyncio.run(main())
