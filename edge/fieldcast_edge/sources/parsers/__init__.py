"""One payload parser per device source.

Each module has a function `parse_message(message, context)` that returns a ParseResult, and raises
PayloadError if the whole message is invalid.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, cast

from fieldcast_edge.config.source_types import SOURCE_TYPES

if TYPE_CHECKING:
    from fieldcast_edge.core.readings import Message
    from fieldcast_edge.sources.parse_result import ParserContext, ParseResult


def load_parser(source: str) -> "Callable[[Message, ParserContext], ParseResult]":
    """Import a source's module and return its `parse_message`. A gateway uses few of them."""
    module = import_module(f"{__name__}.{SOURCE_TYPES[source].parser_module}")
    return cast("Callable[[Message, ParserContext], ParseResult]", module.parse_message)
