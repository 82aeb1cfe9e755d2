"""Nested use of other people's libraries, each of which starves a small thread pool.

    python -m tests.taskgroup.rescue.libraries LIBRARY none|rescue|executor

`executor` puts our class wherever the library takes or makes a pool. It prints the number of
rescues, or exits with 1 and the threads' stacks after `HANG_SECONDS`. Nothing leaves the machine.
"""

import asyncio
import concurrent.futures
import faulthandler
import io
import os
import sys
import threading
from contextlib import nullcontext

import taskgroup


def dask_compute(executor):
    import dask

    both = threading.Barrier(2)

    def outer(n):
        both.wait()
        return sum(dask.compute(*[dask.delayed(abs)(-n) for _ in range(3)]))

    with dask.config.set(pool=executor(2)):
        assert dask.compute(*[dask.delayed(outer)(n) for n in range(2)]) == (0, 3)


def asyncio_to_thread(executor):
    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(executor(2))

        def outer(n):
            return asyncio.run_coroutine_threadsafe(asyncio.to_thread(abs, -n), loop).result()

        return await asyncio.gather(*[asyncio.to_thread(outer, n) for n in range(10)])

    assert asyncio.run(main()) == [*range(10)]


def s3transfer_subscriber(executor):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    import botocore.awsrequest
    import botocore.session
    import urllib3
    from s3transfer.manager import TransferConfig, TransferManager
    from s3transfer.subscribers import BaseSubscriber

    keys = []

    def respond(request, **_):
        keys.append(request.url.rpartition("/")[2])
        body = urllib3.HTTPResponse(io.BytesIO(), preload_content=False)
        return botocore.awsrequest.AWSResponse(request.url, 200, {}, body)

    class UploadManifest(BaseSubscriber):
        def on_done(self, future, **_):
            manager.upload(io.BytesIO(b"1 file"), "bucket", "manifest").result()
            finished.set()

    client = botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url="http://127.0.0.1:9",
        aws_access_key_id="fake",
        aws_secret_access_key="fake",
    )
    client.meta.events.register("before-send.s3", respond)  # It answers, so nothing is sent.
    finished = threading.Event()
    config = TransferConfig(max_request_concurrency=1)
    with TransferManager(client, config, executor_cls=executor) as manager:
        manager.upload(io.BytesIO(b"data"), "bucket", "data", subscribers=[UploadManifest()])
        finished.wait()
    assert keys == ["data", "manifest"]


def apscheduler_job(executor):
    from apscheduler.executors.pool import ThreadPoolExecutor
    from apscheduler.schedulers.background import BackgroundScheduler

    step_done, job_done = threading.Event(), threading.Event()

    def job():
        scheduler.add_job(step_done.set)
        step_done.wait()
        job_done.set()

    scheduler = BackgroundScheduler(
        executors={"default": ThreadPoolExecutor(1)},
        job_defaults={"misfire_grace_time": None},
        timezone="UTC",
    )
    scheduler.start()
    scheduler.add_job(job)
    job_done.wait()
    scheduler.shutdown()


def langgraph_tasks(executor):
    os.environ["LANGSMITH_TRACING"] = "false"
    from langgraph.func import entrypoint, task

    @task
    def inner(n):
        return 2 * n

    @task
    def outer(n):
        return inner(n).result()

    @entrypoint()
    def flow(count):
        return [future.result() for future in [outer(n) for n in range(count)]]

    assert flow.invoke(4, {"max_concurrency": 2}) == [0, 2, 4, 6]


def grpc_self_call(executor):
    import grpc

    def outer(request, _):
        with taskgroup.blocking():
            return b"outer " + channel.unary_unary("/Echo/inner")(request)

    methods = {"outer": outer, "inner": lambda request, _: b"inner " + request}
    handlers = {name: grpc.unary_unary_rpc_method_handler(fn) for name, fn in methods.items()}
    server = grpc.server(executor(1), [grpc.method_handlers_generic_handler("Echo", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        calls = [channel.unary_unary("/Echo/outer").future(b"x") for _ in range(5)]
        assert [call.result() for call in calls] == [b"outer inner x"] * 5
    server.stop(None).wait()


def main(library, tool):
    faulthandler.dump_traceback_later(float(os.environ.get("HANG_SECONDS", "200")), exit=True)
    if tool == "executor":
        concurrent.futures.ThreadPoolExecutor = taskgroup.ThreadPoolExecutor
    with taskgroup.rescue_pools(0.1) if tool == "rescue" else nullcontext() as rescue:
        globals()[library](concurrent.futures.ThreadPoolExecutor)
    print(rescue.rescues if rescue else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
