"""The control protocol as a JSON Schema, generated from the message types."""

from typing import Any

import msgspec

from perfowl.protocol.commands import UserCommand
from perfowl.protocol.events import EVENT_SCHEMA_VERSION, Event


def json_schema() -> dict[str, Any]:
    (command, event), definitions = msgspec.json.schema_components([UserCommand, Event])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Perfowl control protocol, schema version {EVENT_SCHEMA_VERSION}",
        "anyOf": [{"$ref": "#/$defs/Command"}, {"$ref": "#/$defs/Event"}],
        "$defs": {"Command": command, "Event": event, **definitions},
    }
