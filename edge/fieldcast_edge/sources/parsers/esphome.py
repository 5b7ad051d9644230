"""ESPHome: one number per `<node>/sensor/<name>/state` topic, with no timestamp or unit."""

from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import decode_scalar
from fieldcast_edge.sources.name_heuristics import infer_field_spec
from fieldcast_edge.sources.parse_result import ParserContext, ParseResult, Sample


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a sensor state into a scalar sample, whose path is the sensor's name."""
    levels = message.topic.split("/")
    if len(levels) < 3 or levels[-3] != "sensor" or levels[-1] != "state":
        return ParseResult(skip_reason="the topic is not <node>/sensor/<name>/state")
    name = levels[-2]
    sample = Sample(
        time=None,
        fields={name: decode_scalar(message.payload)},
        specs={name: infer_field_spec(name)},
        is_scalar=True,
    )
    return ParseResult(samples=[sample])
