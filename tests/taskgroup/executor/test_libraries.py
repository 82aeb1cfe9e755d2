"""Real libraries that wrap the standard class or reach into it. Nothing leaves the process."""

import importlib.util
import threading

import pytest

from taskgroup import ThreadPoolExecutor
from tests.support import script

pytestmark = pytest.mark.slow


def need(package):
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}, from the packages extra")


def test_sentry_reports_each_task_as_its_submitters_user():
    need("sentry_sdk")
    out = script("""
        import sentry_sdk
        from taskgroup import ThreadPoolExecutor

        class InMemory(sentry_sdk.Transport):
            def capture_envelope(self, envelope):
                if event := envelope.get_event():
                    print(event["user"]["id"])

        def task():
            pool.submit(sentry_sdk.capture_message, "nested").result()

        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: pool.submit(int).result()).result()  # Threads from before Sentry.
            sentry_sdk.init(
                "http://key@127.0.0.1:9/1", transport=InMemory, auto_enabling_integrations=False
            )
            for user in ["ann", "bo", "cy"]:
                with sentry_sdk.isolation_scope() as scope:
                    scope.set_user({"id": user})
                    pool.submit(task).result()
    """)
    assert out.split() == ["ann", "bo", "cy"]


def test_opentelemetry_puts_each_task_in_its_submitters_trace():
    need("opentelemetry")
    out = script("""
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        ThreadingInstrumentor().instrument()  # before our class is loaded
        from taskgroup import ThreadPoolExecutor

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        tracer = provider.get_tracer("test")

        def work(name):
            with tracer.start_as_current_span(name):
                if len(name) < 3:
                    pool.submit(work, name + "+").result()

        with ThreadPoolExecutor(1) as pool:
            work("a")
            work("b")
        spans = exporter.get_finished_spans()
        names = {span.context.span_id: span.name for span in spans}
        print(*(names[span.parent.span_id] + ">" + span.name for span in spans if span.parent))
    """)
    assert out.split() == ["a+>a++", "a>a+", "b+>b++", "b>b+"]


def test_pubsubs_shutdown_returns_the_messages_that_were_not_dispatched():
    module = pytest.importorskip("google.cloud.pubsub_v1.subscriber.scheduler")
    running, handled = threading.Barrier(2), []

    def callback(message):
        handled.append(message)
        running.wait()
        running.wait()

    pool = ThreadPoolExecutor(1)
    scheduler = module.ThreadScheduler(pool)
    for message in ["first", "second", "third"]:
        scheduler.schedule(callback, message)
    running.wait()
    assert scheduler.shutdown() == ["second", "third"]
    running.wait()
    pool.shutdown()
    assert handled == ["first"]
