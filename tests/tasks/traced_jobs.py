"""The tests' app, in a worker that writes its spans to the file `spans`."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.tasks.jobs import add, app

provider = TracerProvider()
file = open("spans", "a")  # noqa: SIM115
exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(None) + "\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)


@app.task(name="relay")
async def relay(queue: str) -> str:
    return (await add.options(queue=queue).asubmit(1)).id
